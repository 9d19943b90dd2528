//! Listening, with errors that name the flag to change.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Result, anyhow};
use tokio::net::TcpListener;

pub async fn bind(ip: IpAddr, port: u16, flag: &str) -> Result<TcpListener> {
    TcpListener::bind((ip, port)).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!(
                "port {port} is taken by another program: stop that, or pick a port with {flag}"
            )
        }
        ErrorKind::AddrNotAvailable => anyhow!("{ip} is no address of this machine: check --host"),
        _ => anyhow!("port {port} cannot be opened ({error}): pick another with {flag}"),
    })
}

/// How this machine reaches one of its own listeners.
pub fn local_origin(scheme: &str, mut address: SocketAddr) -> String {
    match address.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(ip) if ip.is_unspecified() => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    format!("{scheme}://{address}")
}
