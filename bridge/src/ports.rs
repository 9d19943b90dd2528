//! Listening, with errors that name the flag to change.

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};

use anyhow::{Result, anyhow};
use tokio::net::TcpListener;

pub async fn bind(ip: IpAddr, port: u16, flag: &str) -> Result<TcpListener> {
    TcpListener::bind((ip, port)).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!("port {port} is taken: stop what uses it, or pick another port with {flag}")
        }
        ErrorKind::AddrNotAvailable => anyhow!("{ip} is no address of this machine: check --host"),
        _ => anyhow!("port {port} cannot be opened ({error}): pick another with {flag}"),
    })
}

pub fn local_origin(scheme: &str, bound: SocketAddr) -> String {
    format!("{scheme}://{}", pooled_api::from_this_machine(bound))
}
