//! Who a request comes from, where proxies stand in between.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use axum::http::HeaderMap;
use ipnet::IpNet;

const FORWARDED_FOR: &str = "x-forwarded-for";
/// Any of these shows that a request has come through a proxy.
const PROXY_HEADERS: [&str; 4] = [FORWARDED_FOR, "forwarded", "x-real-ip", "via"];

/// One address, or a range such as `10.0.0.0/8`.
#[derive(Debug, Clone, Copy)]
pub struct Network(IpNet);

impl FromStr for Network {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let one = text.parse().map(|ip: IpAddr| ip.to_canonical().into());
        one.or_else(|_| text.parse())
            .map(Self)
            .map_err(|_| "use an IP address, such as 127.0.0.1, or a range, such as 10.0.0.0/8")
    }
}

pub fn is_among(networks: &[Network], ip: IpAddr) -> bool {
    networks.iter().any(|network| network.0.contains(&ip.to_canonical()))
}

/// Each proxy appends whom it heard from, so the list is believed from its end, and only for as
/// long as its author is trusted.
pub fn client(peer: IpAddr, headers: &HeaderMap, trusted: &[Network]) -> IpAddr {
    let lines = headers.get_all(FORWARDED_FOR).iter();
    let mut hops = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b','));
    let mut client = peer;
    while is_among(trusted, client)
        && let Some(hop) = hops.next_back().and_then(address)
    {
        client = hop;
    }
    client
}

/// A proxy on this machine makes everyone come from loopback.
pub fn is_local(peer: IpAddr, headers: &HeaderMap) -> bool {
    peer.to_canonical().is_loopback() && !PROXY_HEADERS.iter().any(|it| headers.contains_key(*it))
}

/// Some proxies add the port.
fn address(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    hop.parse().ok().or_else(|| hop.parse().ok().map(|it: SocketAddr| it.ip()))
}
