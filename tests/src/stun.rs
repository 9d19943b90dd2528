//! A STUN server that tells each asker its address (RFC 8489), over IPv4.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::net::UdpSocket;

pub struct MockStun {
    /// `HOST:PORT`.
    pub address: String,
    requests: Arc<AtomicUsize>,
}

impl MockStun {
    pub async fn start() -> Self {
        Self::on(UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap(), |seen| seen)
    }

    /// `translate` stands for a NAT on the way.
    pub fn on(socket: UdpSocket, translate: fn(SocketAddr) -> SocketAddr) -> Self {
        let (address, requests) = (socket.local_addr().unwrap().to_string(), Arc::default());
        let count = Arc::<AtomicUsize>::clone(&requests);
        tokio::spawn(async move {
            let mut request = [0; 1500];
            while let Ok((length, from)) = socket.recv_from(&mut request).await {
                count.fetch_add(1, Ordering::Relaxed);
                if let [0, 1, _, _, 0x21, 0x12, 0xa4, 0x42, ..] = request[..length] {
                    _ = socket.send_to(&reply(&request[4..20], translate(from)), from).await;
                }
            }
        });
        Self { address, requests }
    }

    /// Since it was last asked this.
    pub fn take_requests(&self) -> usize {
        self.requests.swap(0, Ordering::Relaxed)
    }
}

fn reply(id: &[u8], seen: SocketAddr) -> Vec<u8> {
    let SocketAddr::V4(seen) = seen else { panic!("{seen} is not IPv4") };
    let port = (seen.port() ^ 0x2112).to_be_bytes();
    let ip = (seen.ip().to_bits() ^ 0x2112_a442).to_be_bytes();
    // As real servers do, it first names its software, in an attribute that needs padding.
    let software = b"\x80\x22\x00\x05mocks\0\0\0";
    [&[1, 1, 0, 24], id, software, &[0, 0x20, 0, 8, 0, 1], &port, &ip].concat()
}
