//! Trusting a deployment's own certificate authority.

use crate::Error;
use async_nats::rustls::crypto::aws_lc_rs;
use async_nats::rustls::pki_types::{CertificateDer, pem::PemObject};
use async_nats::rustls::{ClientConfig, RootCertStore};
use std::path::Path;

pub(super) fn trusting_only(file: &Path) -> Result<ClientConfig, Error> {
    let unusable = |cause: String| Error::Authority {
        file: file.to_owned(),
        cause,
    };
    let pem = std::fs::read(file).map_err(|error| unusable(error.to_string()))?;
    let pem = crate::pem_text(pem);
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
    if roots.is_empty() {
        return Err(unusable("it holds no PEM certificate".to_owned()));
    }
    let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .map_err(|error| unusable(error.to_string()))?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}
