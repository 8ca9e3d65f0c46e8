//! Decides whether a server is the expected one.

use crate::{Error, Server};
use russh::Preferred;
use russh::keys::known_hosts::known_host_keys_path;
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKey, PublicKeyOrCertificate};
use std::{fmt::Display, path::Path};

impl Server {
    /// What a `known_hosts` file lists for this server, as [`Server::host_key`] takes it.
    pub fn keys_in(&self, known_hosts: &Path) -> Result<Option<String>, Error> {
        let unreadable = |cause: &dyn Display| {
            Error::Invalid(format!("cannot read {}: {cause}", known_hosts.display()))
        };
        let listed = known_host_keys_path(self.bare_host(), self.port, known_hosts);
        let listed = listed.map_err(|cause| unreadable(&cause))?;
        let lines: Result<Vec<_>, _> = listed.iter().map(|(_, key)| key.to_openssh()).collect();
        let lines = lines.map_err(|cause| unreadable(&cause))?;
        Ok((!lines.is_empty()).then(|| lines.join("\n")))
    }
}

#[derive(Clone)]
pub(crate) struct Trust {
    host: String,
    server: String,
    /// `None` trusts every server.
    keys: Option<Vec<PublicKey>>,
}

impl Trust {
    pub(crate) fn of(server: &Server) -> Result<Self, Error> {
        let parse = |text: &str| {
            let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
            let lines = lines.filter(|line| !line.is_empty());
            let keys: Result<Vec<_>, _> = lines.map(PublicKey::from_openssh).collect();
            keys.ok().filter(|keys| !keys.is_empty()).ok_or_else(|| {
                Error::Invalid(format!(
                    "the host key of {} is not a public key like `ssh-ed25519 AAAA…`",
                    server.name()
                ))
            })
        };
        Ok(Self {
            host: server.bare_host().to_owned(),
            server: server.name(),
            keys: server.host_key.as_deref().map(parse).transpose()?,
        })
    }

    /// A server has several keys, and shows the one whose type is asked for first.
    pub(crate) fn preferences(&self) -> Preferred {
        let mut preferred = Preferred::default();
        if let Some(keys) = &self.keys {
            let is_expected = |algorithm: &Algorithm| {
                keys.iter().any(|key| match (key.algorithm(), algorithm) {
                    (Algorithm::Rsa { .. }, Algorithm::Rsa { .. }) => true,
                    (own, other) => own == *other,
                })
            };
            preferred.key.to_mut().sort_by_key(|it| !is_expected(it));
            preferred.host_key_certificates = preferred.key.clone();
        }
        preferred
    }

    pub(crate) fn verify(&self, shown: &PublicKeyOrCertificate) -> Result<(), Error> {
        let Some(keys) = &self.keys else {
            return Ok(());
        };
        let own = shown.public_key();
        let vouches = |key: &PublicKey| {
            key.key_data() == own.key_data()
                || shown
                    .certificate()
                    .is_some_and(|it| self.certifies(key, it))
        };
        match keys.iter().any(vouches) {
            true => Ok(()),
            false => Err(Error::HostKey {
                server: self.server.clone(),
                fingerprint: own.fingerprint(HashAlg::Sha256).to_string(),
            }),
        }
    }

    fn certifies(&self, authority: &PublicKey, certificate: &Certificate) -> bool {
        let names = certificate.valid_principals();
        let authority = authority.fingerprint(HashAlg::Sha256);
        certificate.validate([&authority]).is_ok()
            && certificate.cert_type().is_host()
            && certificate.critical_options().is_empty()
            && (names.is_empty() || names.iter().any(|it| it.eq_ignore_ascii_case(&self.host)))
    }
}
