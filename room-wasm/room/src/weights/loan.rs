//! One model as a lender knows it: its chunks' hashes, and where each chunk can be had.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use pooled_engine::Source;
use pooled_protocol::Millis;
use pooled_protocol::pool::DeviceId;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::weights::{Chunk, Hash, Manifest, WeightsFrame, Wish};

use super::cache::Cache;
use super::peers::{Miss, Peers};
use super::silence::unless_silent;
use super::{Hashed, Server, Supplies, origin_path, vetting};
use crate::hub::{self, ListedFile, News};

/// How often every source is tried before a load fails. Four silences outlast a relay's restart.
const ROUNDS: u32 = 4;
/// For each request to a server. The next source is a better remedy than patience.
const HTTP_TRIES: u32 = 3;
/// A newcomer is dealt layers before its direct links have opened. It waits this long for one,
/// once, before it takes the weights over the internet a second time.
const DIRECT_GRACE: Millis = 2_000;
const GRACE_STEP: Millis = 100;

pub struct Loan<'a, P: Supplies, S> {
    supplies: &'a P,
    peers: Rc<Peers<S>>,
    pub manifest: Manifest,
    cache: Option<Cache<P::Folder>>,
    kept: Option<P::Kept>,
    origin: Option<Server<P::Http>>,
    hub: Option<Server<P::Http>>,
    hashes: RefCell<BTreeMap<Chunk, Hash>>,
    holders: RefCell<Vec<DeviceId>>,
    /// For the rest of this load, or until no source is left.
    skipped: RefCell<BTreeSet<Place>>,
    grace_left: Cell<Millis>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Origin,
    Hub,
    Device(DeviceId),
}

/// A chunk, and all that is known of it before it is fetched.
pub struct Sought {
    chunk: Chunk,
    range: Range<u64>,
    /// `None` where the host streams the model.
    hash: Option<Hash>,
}

impl<'a, P: Supplies, S: Fn(DeviceId, WeightsFrame)> Loan<'a, P, S> {
    pub async fn open(
        supplies: &'a P,
        peers: Rc<Peers<S>>,
        manifest: &Manifest,
    ) -> Result<Self, Problem> {
        vetting::check(manifest)?;
        let mut manifest = manifest.clone();
        manifest.provenance.pin = vetting::sound_pin(&manifest).cloned();
        let (pin, token) = (manifest.provenance.pin.as_ref(), manifest.provenance.origin_token);
        let weights = manifest.files.iter().max_by_key(|&(_, size)| size);
        let (hashes, holders, skipped) = Default::default();
        Ok(Self {
            cache: supplies.folder().await.map(|folder| Cache::new(folder, &manifest.name)),
            kept: async { supplies.kept(pin?, &weights?.0).await }.await,
            origin: token.and_then(|_| supplies.origin()),
            hub: pin.and_then(|_| supplies.hub()),
            grace_left: DIRECT_GRACE.into(),
            supplies,
            peers,
            manifest,
            hashes,
            holders,
            skipped,
        })
    }

    /// Every source gets another chance.
    pub async fn begin_load(&self, holders: &[DeviceId]) {
        self.holders.replace(holders.into());
        self.skipped.take();
        if let Some(cache) = &self.cache {
            cache.begin_load().await;
        }
    }

    /// Learns a chunk's hash from the host, once.
    pub async fn seek(&self, chunk: Chunk) -> Result<Sought, Problem> {
        let range = self.manifest.range_of(chunk).ok_or_else(withdrawn)?;
        let known = self.hashes.borrow().get(&chunk).copied();
        if known.is_some() || self.manifest.provenance.is_streamed {
            return Ok(Sought { chunk, range, hash: known });
        }
        let wish = (self.manifest.id, chunk, Wish::Hash);
        for _ in 0..ROUNDS {
            match self.peers.ask(self.supplies, DeviceId::HOST, wish, size_of::<Hash>()).await {
                Err(Miss::Silent) => {}
                answer => {
                    let hash = answer.ok().and_then(|hash| hash.try_into().ok());
                    self.hashes.borrow_mut().insert(chunk, hash.ok_or_else(withdrawn)?);
                    return Ok(Sought { chunk, range, hash });
                }
            }
        }
        Err(unavailable(Miss::Silent))
    }

    /// From the first source that has it.
    pub async fn fetch(&self, sought: &Sought) -> Result<Vec<u8>, Problem> {
        if let Some(bytes) = self.own_copy(sought).await {
            return Ok(bytes);
        }
        let mut last = Miss::Failed;
        for _ in 0..ROUNDS {
            let mut tried = Vec::new();
            while let Some(place) = self.next_place(&tried).await {
                tried.push(place);
                match self.take_from(place, sought).await {
                    Ok(bytes) => return Ok(bytes),
                    Err(miss) => last = miss,
                }
                if last != Miss::Lacks {
                    self.skipped.borrow_mut().insert(place);
                }
            }
            self.skipped.take();
        }
        Err(unavailable(last))
    }

    /// What this device has of its own, for another lender.
    pub async fn pass_on(&self, chunk: Chunk) -> Option<Vec<u8>> {
        let sought = self.seek(chunk).await.ok().filter(|sought| sought.hash.is_some())?;
        self.own_copy(&sought).await
    }

    async fn own_copy(&self, sought: &Sought) -> Option<Vec<u8>> {
        let cached = async { self.cache.as_ref()?.get(&self.key(sought)?).await }.await;
        if let Some(chunk) = cached.filter(|chunk| sought.is(chunk)) {
            return Some(chunk.bytes);
        }
        let (kept, (name, size)) = (self.kept.as_ref()?, self.file(sought));
        let file = kept.files().iter().position(|file| (&file.name, &file.size) == (name, size))?;
        let chunk = Hashed::of(kept.read(file, sought.range.clone()).await.ok()?);
        sought.is(&chunk).then_some(chunk.bytes)
    }

    /// The best source that is left, as the links are now.
    async fn next_place(&self, tried: &[Place]) -> Option<Place> {
        loop {
            let is_left =
                |place: &Place| !tried.contains(place) && !self.skipped.borrow().contains(place);
            let place = self.places().into_iter().find(is_left);
            let may_open = !self.peers.direct.borrow().contains(&DeviceId::HOST)
                && !self.manifest.provenance.is_streamed;
            if place != Some(Place::Hub) || !may_open || self.grace_left.get() == 0 {
                return place;
            }
            let left = self.grace_left.get();
            self.supplies.sleep(GRACE_STEP).await;
            self.grace_left.update(|now| now.min(left - GRACE_STEP));
        }
    }

    /// The best first. With no hash to check them by, only the hub's and the host's bytes count.
    fn places(&self) -> Vec<Place> {
        let mut places = Vec::new();
        if !self.manifest.provenance.is_streamed {
            let (holders, direct) = (self.holders.borrow(), self.peers.direct.borrow());
            let devices = [&DeviceId::HOST].into_iter().chain(&*holders);
            places.extend(self.origin.as_ref().map(|_| Place::Origin));
            places.extend(devices.filter(|id| direct.contains(id)).map(|&id| Place::Device(id)));
        }
        places.extend(self.hub.as_ref().map(|_| Place::Hub));
        places.push(Place::Device(DeviceId::HOST));
        places
    }

    async fn take_from(&self, place: Place, sought: &Sought) -> Result<Vec<u8>, Miss> {
        let chunk = Hashed::of(match place {
            Place::Origin => {
                let token = self.manifest.provenance.origin_token;
                let path = token.map(|token| origin_path(&token, sought.chunk.file as usize));
                self.download(self.origin.as_ref().zip(path), sought).await?
            }
            Place::Hub => {
                self.download(self.hub.as_ref().zip(self.hub_path(sought)), sought).await?
            }
            Place::Device(id) => {
                let wish = (self.manifest.id, sought.chunk, Wish::Bytes);
                self.peers.ask(self.supplies, id, wish, sought.length()).await?
            }
        });
        if !sought.is(&chunk) {
            return Err(Miss::WrongBytes);
        }
        // Unchecked bytes from a host must not stand for the hub's in another room.
        if let Some((cache, key)) = self.cache.as_ref().zip(self.key(sought))
            && (sought.hash.is_some() || place == Place::Hub)
        {
            cache.put(&key, &chunk).await;
        }
        Ok(chunk.bytes)
    }

    async fn download(
        &self,
        from: Option<(&Server<P::Http>, String)>,
        sought: &Sought,
    ) -> Result<Vec<u8>, Miss> {
        let (Server { url, http }, path) = from.ok_or(Miss::Lacks)?;
        let url = format!("{}{path}", url.trim_end_matches('/'));
        let file = ListedFile { url, size: self.file(sought).1, ..ListedFile::default() };
        let arrived = Cell::new(0);
        let hear = |news| {
            if let News::Arrived(bytes) = news {
                arrived.update(|sum| sum + bytes);
            }
        };
        let read = hub::read_range(http, &file, sought.range.clone(), HTTP_TRIES, &hear);
        let outcome = unless_silent(self.supplies, || arrived.get(), read).await;
        outcome.ok_or(Miss::Silent)?.map_err(|_| Miss::Failed)
    }

    /// In the cache: the chunk's hash, or failing that its place on the hub.
    fn key(&self, sought: &Sought) -> Option<String> {
        if let Some(hash) = sought.hash {
            return Some(hex::encode(hash));
        }
        let place = format!("{} {:?}", self.hub_path(sought)?, sought.range);
        Some(format!("pinned-{}", hex::encode(Hashed::of(place.into()).hash)))
    }

    fn hub_path(&self, sought: &Sought) -> Option<String> {
        let (pin, (name, _)) = (self.manifest.provenance.pin.as_ref()?, self.file(sought));
        Some(format!("/{}/resolve/{}/{}{name}", pin.repo, pin.commit, pin.folder))
    }

    fn file(&self, sought: &Sought) -> &(String, u64) {
        &self.manifest.files[sought.chunk.file as usize]
    }
}

impl Sought {
    fn length(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }

    fn is(&self, chunk: &Hashed) -> bool {
        chunk.bytes.len() == self.length() && self.hash.is_none_or(|hash| hash == chunk.hash)
    }
}

fn withdrawn() -> Problem {
    let message = "The host no longer has this model, or cannot read it: start it again there.";
    Problem::new(Code::ModelMissing, message)
}

/// `last` is the host's miss, as a rule: it is the last source.
fn unavailable(last: Miss) -> Problem {
    match last {
        Miss::Lacks => withdrawn(),
        Miss::WrongBytes => Problem::new(
            Code::HashMismatch,
            "No source has weights that match the host's hashes: its file may have changed, so \
             start the model again.",
        ),
        Miss::Silent | Miss::Failed => Problem::new(
            Code::LinkBroken,
            "No source of the weights answers: check this device's network, and lend again.",
        ),
    }
}
