//! A lender's platform in memory.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use futures::{Stream, StreamExt, stream};
use pooled_engine::fixtures::Files;
use pooled_protocol::Millis;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::weights::Pin;
use pooled_room::hub::{Http, Reply};
use pooled_room::weights::{Entry, Folder, Server, Supplies};

use crate::pool::clock::Clock;

pub struct Stock {
    pub clock: Clock,
    pub origin: Option<Rc<Site>>,
    pub hub: Option<Rc<Site>>,
    pub kept: Option<Vec<u8>>,
    pub disk: Option<Disk>,
}

/// A source of one file.
#[derive(Default)]
pub struct Site {
    pub file: Rc<Vec<u8>>,
    pub manner: Cell<Manner>,
    /// The URL of each request, if it is a server.
    pub asked: RefCell<Vec<String>>,
    pub served: Cell<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub enum Manner {
    #[default]
    Sound,
    Silent,
    Refuses,
    /// Every chunk has a wrong byte.
    Garbles,
    /// Each 128 KiB takes ten seconds.
    Crawls,
}

pub struct Client(Clock, Rc<Site>);

#[derive(Clone)]
pub struct Disk {
    pub files: Rc<RefCell<BTreeMap<String, Stored>>>,
    pub bound: u64,
    /// Beyond it a write breaks off.
    pub quota: usize,
    writes: Rc<Cell<u64>>,
}

pub struct Stored {
    pub bytes: Vec<u8>,
    modified: u64,
}

impl Stock {
    /// With no source but the room's devices.
    pub fn bare(clock: &Clock) -> Self {
        Self { clock: clock.clone(), origin: None, hub: None, kept: None, disk: None }
    }

    fn server(&self, url: &str, site: &Option<Rc<Site>>) -> Option<Server<Client>> {
        Some(Server { url: url.into(), http: Client(self.clock.clone(), site.clone()?) })
    }
}

impl Supplies for Stock {
    type Http = Client;
    type Kept = Files;
    type Folder = Disk;

    async fn sleep(&self, duration: Millis) {
        self.clock.sleep(duration).await;
    }

    fn origin(&self) -> Option<Server<Client>> {
        self.server("http://origin", &self.origin)
    }

    fn hub(&self) -> Option<Server<Client>> {
        self.server("http://hub/", &self.hub)
    }

    async fn kept(&self, _: &Pin, _: &str) -> Option<Files> {
        self.kept.clone().map(Files::gguf)
    }

    async fn folder(&self) -> Option<Disk> {
        self.disk.clone()
    }
}

impl Site {
    /// Between pieces.
    pub fn pause(&self) -> Millis {
        if self.manner.get() == Manner::Crawls { 10_000 } else { 1 }
    }

    pub fn serve(&self, piece: &[u8]) -> Vec<u8> {
        self.served.update(|served| served + piece.len());
        let mut piece = piece.to_vec();
        piece[0] ^= u8::from(self.manner.get() == Manner::Garbles);
        piece
    }
}

impl Http for Client {
    async fn get(
        &self,
        url: &str,
        range: Option<&str>,
    ) -> Result<Reply<impl Stream<Item = Result<Vec<u8>, String>>>, String> {
        let Self(clock, site) = self;
        site.asked.borrow_mut().push(url.into());
        let ends = range.map(|range| range["bytes=".len()..].split_once('-').unwrap());
        let (status, bytes) = match (site.manner.get(), ends) {
            (Manner::Silent, _) => std::future::pending().await,
            (Manner::Refuses, _) => (404, &[][..]),
            (_, Some((first, last))) => {
                (206, &site.file[first.parse().unwrap()..=last.parse().unwrap()])
            }
            (_, None) => (200, &site.file[..]),
        };
        let body = stream::iter(bytes.chunks(128 << 10)).then(async |piece| {
            clock.sleep(site.pause()).await;
            Ok(site.serve(piece))
        });
        Ok(Reply { status, retry_after: None, link: None, is_from_elsewhere: false, body })
    }

    async fn sleep(&self, duration: Millis) {
        self.0.sleep(duration).await;
    }
}

impl Disk {
    pub fn new(bound: u64) -> Self {
        Self { files: Rc::default(), bound, quota: usize::MAX, writes: Rc::default() }
    }

    pub fn bytes(&self) -> usize {
        self.files.borrow().values().map(|file| file.bytes.len()).sum()
    }
}

impl Folder for Disk {
    async fn read(&self, name: &str) -> Option<Vec<u8>> {
        Some(self.files.borrow().get(name)?.bytes.clone())
    }

    async fn write(&self, name: &str, bytes: &[u8]) -> Result<(), Problem> {
        self.files.borrow_mut().remove(name);
        let (room, wanted) = (self.quota - self.bytes(), bytes.len());
        let bytes = bytes[..wanted.min(room)].to_vec();
        self.writes.update(|writes| writes + 1);
        self.files.borrow_mut().insert(name.into(), Stored { bytes, modified: self.writes.get() });
        if wanted > room { Err(Problem::new(Code::StorageFull, "Full.")) } else { Ok(()) }
    }

    async fn remove(&self, name: &str) -> Result<(), Problem> {
        self.files.borrow_mut().remove(name);
        Ok(())
    }

    async fn entries(&self) -> Vec<Entry> {
        let entry = |(name, Stored { bytes, modified }): (&String, &Stored)| Entry {
            name: name.clone(),
            bytes: bytes.len() as u64,
            modified: *modified,
        };
        self.files.borrow().iter().map(entry).collect()
    }

    fn bound(&self, _: u64) -> u64 {
        self.bound
    }
}
