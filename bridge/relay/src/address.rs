//! What one address may take: sockets, and bytes a second.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pooled_protocol::problem::{Code, Problem};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep_until};

use crate::RelayConfig;
use crate::outbox::weight;

/// An address may run this far ahead of its rate before it is slowed.
const BURST: Duration = Duration::from_millis(250);

pub struct Addresses {
    config: RelayConfig,
    places: Semaphore,
    present: Mutex<HashMap<Address, Use>>,
}

/// One subscriber, as far as an IP address can tell.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Address(IpAddr);

struct Use {
    peers: usize,
    /// When all that the address has sent will be paid for at its rate.
    paid_at: Arc<Mutex<Instant>>,
}

/// One socket's part of its address's allowance, given back when dropped.
pub struct Lease<'a> {
    addresses: &'a Addresses,
    pub address: Address,
    /// `None` for loopback.
    paid_at: Option<Arc<Mutex<Instant>>>,
    _place: SemaphorePermit<'a>,
}

impl Addresses {
    pub fn new(config: RelayConfig) -> Self {
        Self { places: Semaphore::new(config.peers), config, present: Mutex::default() }
    }

    pub fn sockets(&self) -> usize {
        self.config.peers - self.places.available_permits()
    }

    pub fn lease(&self, ip: IpAddr) -> Result<Lease<'_>, Problem> {
        let place = self.places.try_acquire().map_err(|_| {
            Problem::new(Code::RelayFull, "This relay is full: try again later, or use another.")
        })?;
        let address = Address::of(ip);
        let mut present = self.present.lock().unwrap();
        let limit = self.config.peers_per_address;
        if present.get(&address).map_or(0, |used| used.peers) >= limit {
            let message = format!(
                "Your network already has {limit} connections to this relay: close some rooms' tabs."
            );
            return Err(Problem::new(Code::RelayFull, message));
        }
        let unused = || Use { peers: 0, paid_at: Arc::new(Mutex::new(Instant::now())) };
        let used = present.entry(address).or_insert_with(unused);
        used.peers += 1;
        let paid_at = (!ip.to_canonical().is_loopback()).then(|| used.paid_at.clone());
        Ok(Lease { addresses: self, address, paid_at, _place: place })
    }
}

impl Address {
    fn of(ip: IpAddr) -> Self {
        Self(match ip.to_canonical() {
            IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
            v4 => v4,
        })
    }
}

impl Lease<'_> {
    /// Waits until the address may send this message. Each socket books one message at a time, so
    /// the sockets of an address take turns. Returns whether it had to wait.
    pub async fn pay(&self, message: &[u8]) -> bool {
        let Some(paid_at) = &self.paid_at else { return false };
        let rate = self.addresses.config.bytes_per_second.max(1);
        let cost = Duration::from_secs_f64(f64::from(weight(message)) / rate as f64);
        let now = Instant::now();
        let debt = {
            let mut paid_at = paid_at.lock().unwrap();
            *paid_at = now.max(*paid_at) + cost;
            *paid_at - now
        };
        if debt > BURST {
            sleep_until(now + (debt - BURST)).await;
        }
        debt > BURST
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let mut present = self.addresses.present.lock().unwrap();
        let used = present.get_mut(&self.address).expect("a lease keeps its address present");
        used.peers -= 1;
        if used.peers == 0 {
            present.remove(&self.address);
        }
    }
}
