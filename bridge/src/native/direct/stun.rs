//! Asks a STUN server how the sockets look from outside (RFC 8489). `str0m` reads only the signed
//! replies of ICE, and a server's are not signed.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream::FuturesUnordered};
use pooled_protocol::random;
use pooled_room::mesh::GATHERING;
use str0m::Candidate;
use str0m::net::Protocol;
use tokio::net::{UdpSocket, lookup_host};
use tokio::time::{Instant, interval, timeout_at};

use super::sockets::LONGEST_DATAGRAM;

const BINDING_REQUEST: [u8; 2] = [0x00, 0x01];
const BINDING_SUCCESS: [u8; 2] = [0x01, 0x01];
const XOR_MAPPED_ADDRESS: [u8; 2] = [0x00, 0x20];
const MAGIC_COOKIE: [u8; 4] = [0x21, 0x12, 0xa4, 0x42];
const RESEND: Duration = Duration::from_millis(500);
/// For the other sockets once one has its reply, since some have no way to the server.
const GRACE: Duration = Duration::from_millis(200);

/// The server-reflexive candidates of those sockets that are behind a NAT.
pub async fn reflect(server: &str, sockets: &[(SocketAddr, UdpSocket)]) -> Result<Vec<Candidate>> {
    let mut deadline = Instant::now() + Duration::from_millis(GATHERING);
    let found = timeout_at(deadline, lookup_host(server)).await.ok().and_then(Result::ok);
    let addresses: Vec<_> = found.context("its address was not found")?.collect();
    let mut questions: FuturesUnordered<_> = (sockets.iter())
        .filter_map(|(base, socket)| {
            let kind = |address: &SocketAddr| (address.is_ipv4(), address.ip().is_loopback());
            let server = *addresses.iter().find(|server| kind(server) == kind(base))?;
            Some(async move { (ask(socket, server).await, *base) })
        })
        .collect();
    let mut replies = Vec::new();
    while let Ok(Some(reply)) = timeout_at(deadline, questions.next()).await {
        deadline = deadline.min(Instant::now() + GRACE);
        replies.push(reply);
    }
    ensure!(!replies.is_empty(), "it does not answer");
    let translated = replies.into_iter().filter(|(seen, base)| seen != base);
    let candidate = |(seen, base)| Candidate::server_reflexive(seen, base, Protocol::Udp).ok();
    Ok(translated.filter_map(candidate).collect())
}

/// Asks until it is answered.
async fn ask(socket: &UdpSocket, server: SocketAddr) -> SocketAddr {
    let mut id: [u8; 16] = random();
    id[..4].copy_from_slice(&MAGIC_COOKIE);
    let request = [&BINDING_REQUEST[..], &[0, 0], &id].concat();
    let (mut resend, mut reply) = (interval(RESEND), vec![0; LONGEST_DATAGRAM]);
    loop {
        tokio::select! {
            _ = resend.tick() => drop(socket.send_to(&request, server).await),
            Ok(length) = socket.recv(&mut reply) => {
                if let Some(address) = mapped_address(&reply[..length], &id) {
                    return address;
                }
            }
        }
    }
}

/// `id` is the cookie and the transaction's id, which together also mask the address.
fn mapped_address(reply: &[u8], id: &[u8; 16]) -> Option<SocketAddr> {
    let (header, mut attributes) = reply.split_at_checked(20)?;
    if header[..2] != BINDING_SUCCESS || header[4..] != *id {
        return None;
    }
    let value = loop {
        let (&[kind @ .., high, low], rest) = attributes.split_first_chunk::<4>()?;
        let length = usize::from(u16::from_be_bytes([high, low]));
        if kind == XOR_MAPPED_ADDRESS {
            break rest.get(..length)?;
        }
        attributes = rest.get(length.next_multiple_of(4)..)?;
    };
    let (&[_, _family, high, low], masked) = value.split_first_chunk()?;
    let ip: Vec<u8> = masked.iter().zip(id).map(|(byte, mask)| byte ^ mask).collect();
    let v4 = <[u8; 4]>::try_from(&ip[..]).map(IpAddr::from);
    let ip = v4.or_else(|_| <[u8; 16]>::try_from(&ip[..]).map(IpAddr::from)).ok()?;
    Some(SocketAddr::new(ip, u16::from_be_bytes([high ^ id[0], low ^ id[1]])))
}
