//! Certificates.

use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, Result};
use axum_server::tls_rustls::RustlsConfig;

use crate::home;

pub async fn from_files(certificate: &Path, key: &Path) -> Result<RustlsConfig> {
    RustlsConfig::from_pem_file(certificate, key).await.with_context(|| {
        let (certificate, key) = (certificate.display(), key.display());
        format!("--tls-cert {certificate} and --tls-key {key} must be a matching pair of PEM files")
    })
}

/// It is kept, so that a device has to accept it only once.
pub async fn self_signed(ip: IpAddr) -> Result<RustlsConfig> {
    let (path, pem) = home::read_or_create("lan-1.pem", || {
        let made = rcgen::generate_simple_self_signed([ip.to_string(), "localhost".into()])?;
        Ok(made.cert.pem() + &made.signing_key.serialize_pem())
    })?;
    let config = RustlsConfig::from_pem(pem.clone().into(), pem.into()).await;
    config.with_context(|| format!("{} is damaged: delete it to get a new one", path.display()))
}
