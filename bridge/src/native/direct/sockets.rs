//! A call's UDP sockets, one for each of this machine's addresses, and their ICE candidates.

use std::future::poll_fn;
use std::net::{IpAddr, SocketAddr};
use std::task::Poll;

use anyhow::{Context, Result, ensure};
use socket2::SockRef;
use str0m::Candidate;
use str0m::net::Protocol;
use tokio::io::ReadBuf;
use tokio::net::UdpSocket;

use super::stun;

/// WebRTC keeps its packets within an Ethernet frame.
pub const LONGEST_DATAGRAM: usize = 2048;
/// Holds a whole window that comes at once. The system may grant less.
const RECEIVE_BUFFER: usize = 4 << 20;

pub struct Sockets {
    bound: Vec<(SocketAddr, UdpSocket)>,
    candidates: Vec<Candidate>,
    /// Read first, so that a flood on one socket cannot starve the others.
    turn: usize,
}

pub struct Arrival<'a> {
    pub from: SocketAddr,
    pub to: SocketAddr,
    pub bytes: &'a [u8],
}

impl Sockets {
    pub async fn gather(stun_server: Option<&str>) -> Result<Self> {
        let (mut bound, mut candidates) = (Vec::new(), Vec::new());
        for ip in own_addresses()? {
            // An interface may be down, or its address still tentative.
            let Ok(socket) = UdpSocket::bind((ip, 0)).await else { continue };
            let address = socket.local_addr()?;
            if let Ok(candidate) = Candidate::host(address, Protocol::Udp) {
                _ = SockRef::from(&socket).set_recv_buffer_size(RECEIVE_BUFFER);
                candidates.push(candidate);
                bound.push((address, socket));
            }
        }
        ensure!(!bound.is_empty(), "no UDP socket could be opened");
        if let Some(server) = stun_server {
            match stun::reflect(server, &bound).await {
                Ok(reflexive) => candidates.extend(reflexive),
                Err(cause) => tracing::warn!("The STUN server {server} is of no use: {cause}."),
            }
        }
        Ok(Self { bound, candidates, turn: 0 })
    }

    pub fn candidates(&self) -> &[Candidate] {
        &self.candidates
    }

    /// ICE tries pairs that have no route, so a packet that cannot be sent is just lost.
    pub async fn send(&self, from: SocketAddr, to: SocketAddr, bytes: &[u8]) {
        if let Some((_, socket)) = self.bound.iter().find(|(address, _)| *address == from) {
            _ = socket.send_to(bytes, to).await;
        }
    }

    pub async fn receive<'a>(&mut self, buffer: &'a mut [u8]) -> Arrival<'a> {
        self.turn = (self.turn + 1) % self.bound.len();
        let (last, first) = self.bound.split_at(self.turn);
        let (from, to, length) = poll_fn(|context| {
            for (to, socket) in first.iter().chain(last) {
                let mut read = ReadBuf::new(buffer);
                match socket.poll_recv_from(context, &mut read) {
                    Poll::Ready(Ok(from)) => return Poll::Ready((from, *to, read.filled().len())),
                    // Windows reports here that an earlier packet found no one.
                    Poll::Ready(Err(_)) => context.waker().wake_by_ref(),
                    Poll::Pending => {}
                }
            }
            Poll::Pending
        })
        .await;
        Arrival { from, to, bytes: &buffer[..length] }
    }
}

/// The earlier an address, the more ICE prefers it.
fn own_addresses() -> Result<Vec<IpAddr>> {
    let interfaces = local_ip_address::list_afinet_netifas().context("no interface is known")?;
    // A candidate cannot say which interface such an address belongs to.
    let needs_scope = |ip: &IpAddr| matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local());
    let mut all: Vec<_> = interfaces.into_iter().map(|(_, ip)| ip).collect();
    all.retain(|ip| !needs_scope(ip));
    all.sort_by_key(|ip| (!ip.is_loopback(), *ip));
    all.dedup();
    Ok(all)
}
