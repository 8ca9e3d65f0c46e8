//! A private authority, and the certificates that it issues to NATS and the gateway.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::Path;

use itertools::Itertools;
use rcgen::ExtendedKeyUsagePurpose::{self, ClientAuth, ServerAuth};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose};

use super::files;
use crate::exit::{Context, Result};

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

pub(super) fn parse_host(text: &str) -> Result<String, &'static str> {
    let host = text.trim();
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    let is_name = (1..=253).contains(&host.len()) && host.bytes().all(is_plain);
    if is_name || host.parse::<IpAddr>().is_ok() {
        return Ok(host.to_ascii_lowercase());
    }
    Err("write a host name or an IP address, without a scheme or a port")
}

pub(super) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pub(super) certificate: String,
}

impl Authority {
    /// Makes one if the folder has none.
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let (file, key) = (folder.join("ca.pem"), folder.join("ca-key.pem"));
        let held = files::read(&file)?.filter(|_| key.exists());
        let key = key_in(&key)?;
        let mut subject = CertificateParams::default();
        subject
            .distinguished_name
            .push(DnType::CommonName, "Underpin authority");
        subject.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        subject.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let certificate = match held {
            Some(text) => text,
            None => subject.self_signed(&key)?.pem().trim_end().to_owned(),
        };
        files::write(&file, &certificate)?;
        let issuer = Issuer::new(subject, key);
        Ok(Self {
            issuer,
            certificate,
        })
    }

    /// In a cluster, the servers are each other's clients.
    pub(super) fn certify_nats(&self, folder: &Path, hosts: &[String]) -> Result<()> {
        self.issue(folder, "Underpin NATS", hosts, vec![ServerAuth, ClientAuth])
    }

    /// Not as a client, or it could join that cluster.
    pub(super) fn certify_gateway(&self, folder: &Path, hosts: &[String]) -> Result<()> {
        self.issue(folder, "Underpin gateway", hosts, vec![ServerAuth])
    }

    /// Does nothing if the folder's certificate names these hosts already.
    fn issue(
        &self,
        folder: &Path,
        name: &str,
        hosts: &[String],
        uses: Vec<ExtendedKeyUsagePurpose>,
    ) -> Result<()> {
        let hosts: BTreeSet<_> = hosts.iter().map(String::as_str).chain(LOOPBACK).collect();
        let listed = hosts.iter().join("\n");
        let [certificate, key, trusted, record] =
            ["server.pem", "server-key.pem", "ca.pem", "hosts"].map(|name| folder.join(name));
        let is_current = files::read(&record)?.as_ref() == Some(&listed)
            && files::read(&trusted)?.as_ref() == Some(&self.certificate)
            && certificate.exists()
            && key.exists();
        if is_current {
            return Ok(());
        }
        let mut subject = CertificateParams::new(hosts.into_iter().map_into().collect_vec())?;
        subject.distinguished_name.push(DnType::CommonName, name);
        subject.extended_key_usages = uses;
        subject.use_authority_key_identifier_extension = true;
        let issued = subject.signed_by(&key_in(&key)?, &self.issuer)?;
        files::write(&certificate, &issued.pem())?;
        files::write(&trusted, &self.certificate)?;
        files::write(&record, &listed)
    }
}

/// Makes one if there is none.
fn key_in(file: &Path) -> Result<KeyPair> {
    if let Some(text) = files::read(file)? {
        return KeyPair::from_pem(&text).context(format!("cannot use {}", file.display()));
    }
    let key = KeyPair::generate()?;
    files::write(file, &key.serialize_pem())?;
    Ok(key)
}
