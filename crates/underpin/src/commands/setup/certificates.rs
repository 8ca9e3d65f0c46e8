//! A private authority, and the one certificate that it issues to the NATS servers.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::Path;

use itertools::Itertools;
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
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

/// Issues the servers' certificate unless it names these hosts already. Returns the authority's.
pub(super) fn issue(root: &Path, hosts: &[String]) -> Result<String> {
    let (issuer, authority) = authority(&root.join("authority"))?;
    let hosts: BTreeSet<_> = hosts.iter().map(String::as_str).chain(LOOPBACK).collect();
    let listed = hosts.iter().join("\n");
    let [certificate, key, trusted, record] = ["server.pem", "server-key.pem", "ca.pem", "hosts"]
        .map(|name| root.join("nats").join(name));

    let is_current = files::read(&record)?.as_ref() == Some(&listed)
        && files::read(&trusted)?.as_ref() == Some(&authority)
        && certificate.exists()
        && key.exists();
    if !is_current {
        let mut subject = CertificateParams::new(hosts.into_iter().map_into().collect_vec())?;
        subject
            .distinguished_name
            .push(DnType::CommonName, "Underpin NATS");
        // In a cluster, the servers are each other's clients.
        subject.extended_key_usages = vec![ServerAuth, ClientAuth];
        subject.use_authority_key_identifier_extension = true;
        let issued = subject.signed_by(&key_in(&key)?, &issuer)?;
        files::write(&certificate, &issued.pem())?;
        files::write(&trusted, &authority)?;
        files::write(&record, &listed)?;
    }
    Ok(authority)
}

fn authority(folder: &Path) -> Result<(Issuer<'static, KeyPair>, String)> {
    let (certificate, key) = (folder.join("ca.pem"), folder.join("ca-key.pem"));
    let held = files::read(&certificate)?.filter(|_| key.exists());
    let key = key_in(&key)?;
    let mut subject = CertificateParams::default();
    subject
        .distinguished_name
        .push(DnType::CommonName, "Underpin authority");
    subject.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    subject.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let text = match held {
        Some(text) => text,
        None => subject.self_signed(&key)?.pem().trim_end().to_owned(),
    };
    files::write(&certificate, &text)?;
    Ok((Issuer::new(subject, key), text))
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
