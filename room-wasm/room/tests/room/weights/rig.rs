//! A host that shares one file, and lenders that borrow it, on links that count and misbehave.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::LazyLock;

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use pooled_engine::{FileInfo, Source};
use pooled_protocol::Millis;
use pooled_protocol::pool::{Assignment, DeviceId};
use pooled_protocol::problem::Problem;
use pooled_protocol::weights::{
    Ask, Manifest, Pin, Provenance, WEIGHT_CHUNK_BYTES, WeightsFrame, Wish,
};
use pooled_room::weights::{self, Borrower};

use super::stock::{Manner, Site, Stock};
use crate::pool::clock::{Clock, Task};

pub const CHUNK: usize = WEIGHT_CHUNK_BYTES as usize;
pub const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
pub const HOST: DeviceId = DeviceId::HOST;
/// Three chunks and a short one.
pub const SIZE: usize = 3 * CHUNK + 1_000;

pub static FILE: LazyLock<Vec<u8>> = LazyLock::new(|| noise(1, SIZE));

type Frames = (DeviceId, WeightsFrame);
type Post = Box<dyn Fn(DeviceId, WeightsFrame)>;

pub struct Rig {
    pub clock: Clock,
    pub manifest: Manifest,
    pub origin: Rc<Site>,
    pub hub: Rc<Site>,
    /// What the host's link does, and has carried.
    pub host: Rc<Site>,
    /// The bytes that the host has read of its file.
    pub host_read: Rc<Cell<usize>>,
    pub wires: Rc<Wires>,
    tasks: Vec<Task>,
}

pub struct Lender {
    pub id: DeviceId,
    pub link: Rc<Site>,
    pub borrower: Rc<Borrower<'static, Stock, Post>>,
    pub holders: Vec<DeviceId>,
}

#[derive(Default)]
pub struct Wires {
    inboxes: RefCell<BTreeMap<DeviceId, UnboundedSender<Frames>>>,
    /// The bytes of whole chunks that have been asked for and have not arrived: now, and at most.
    pub in_flight: Cell<(i64, i64)>,
}

struct Counted(Rc<Vec<u8>>, [FileInfo; 1], Rc<Cell<usize>>);

pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

impl Rig {
    pub fn new() -> Self {
        Self::with(FILE.clone(), |_| {})
    }

    pub fn with(file: Vec<u8>, change: impl FnOnce(&mut Manifest)) -> Self {
        let info = FileInfo { name: "tiny.gguf".into(), size: file.len() as u64 };
        let (file, (clock, host_read, wires)) = (Rc::new(file), Default::default());
        let [origin, hub, host] =
            [(); 3].map(|()| Rc::new(Site { file: file.clone(), ..Site::default() }));
        let files = Counted(file, [info], Rc::clone(&host_read));
        let pin = Pin { repo: "mock/tiny".into(), commit: COMMIT.into(), folder: "q8/".into() };
        let provenance =
            Provenance { pin: Some(pin), origin_token: Some([0xab; 16]), is_streamed: false };
        let mut manifest = weights::manifest(&files, "tiny".into(), provenance);
        change(&mut manifest);
        let own = manifest.clone();
        let mut rig =
            Self { clock, manifest, origin, hub, host, host_read, wires, tasks: Vec::new() };
        let (asked, send) = rig.plug(HOST, rig.host.clone());
        rig.tasks.push(Task::new(async move { weights::share(&files, &own, asked, send).await }));
        rig
    }

    /// With the origin and the hub in reach, no storage, and no direct link.
    pub fn lender(&mut self, change: impl FnOnce(&mut Stock)) -> Lender {
        let (origin, hub) = (Some(self.origin.clone()), Some(self.hub.clone()));
        let mut stock = Stock { origin, hub, ..Stock::bare(&self.clock) };
        change(&mut stock);
        let (id, link) = (DeviceId(self.wires.inboxes.borrow().len() as u32), Rc::default());
        let (frames, send) = self.plug(id, Rc::clone(&link));
        let borrower = Rc::new(Borrower::new(Box::leak(Box::new(stock)), send));
        let listening = borrower.clone();
        self.tasks.push(Task::new(async move { listening.listen(frames).await }));
        Lender { id, link, borrower, holders: Vec::new() }
    }

    /// A device's end of its links. Pieces leave one after another, in `link`'s manner.
    pub fn plug(&self, from: DeviceId, link: Rc<Site>) -> (UnboundedReceiver<Frames>, Post) {
        let ((inbox, frames), busy_until) = (unbounded(), Cell::new(0));
        self.wires.inboxes.borrow_mut().insert(from, inbox);
        let (clock, wires) = (self.clock.clone(), self.wires.clone());
        let send = move |to, mut frame| {
            let (mut delay, mut arriving) = (1, 0);
            match (&mut frame, link.manner.get()) {
                (WeightsFrame::Ask(Ask { wish: Wish::Bytes, .. }), _) => wires.fly(CHUNK as i64),
                (WeightsFrame::Piece { .. }, Manner::Silent) => return,
                (WeightsFrame::Piece { bytes, .. }, _) => {
                    *bytes = link.serve(bytes).into();
                    busy_until.set(busy_until.get().max(clock.now()) + link.pause());
                    (delay, arriving) = (busy_until.get() - clock.now(), bytes.len() as i64);
                }
                _ => {}
            }
            let wires = wires.clone();
            clock.after(delay, move || {
                wires.fly(-arriving);
                wires.deliver(from, to, frame);
            });
        };
        (frames, Box::new(send))
    }

    pub fn run<T: 'static>(&mut self, work: impl Future<Output = T> + 'static) -> T {
        let outcome = Rc::new(Cell::new(None));
        let done = outcome.clone();
        let mut task = Task::new(async move { done.set(Some(work.await)) });
        loop {
            let now = self.clock.now();
            let ran =
                self.tasks.iter_mut().chain([&mut task]).filter_map(|t| t.run(now).then_some(()));
            let is_idle = ran.count() == 0;
            if let Some(outcome) = outcome.take() {
                return outcome;
            }
            if is_idle {
                self.clock.advance();
            }
        }
    }

    pub fn wait(&mut self, duration: Millis) {
        let clock = self.clock.clone();
        self.run(async move { clock.sleep(duration).await });
    }

    /// The files, as a deal gives them.
    pub fn borrow(&mut self, lender: &Lender) -> Result<impl Source + use<>, Problem> {
        let (quant, wire) = Default::default();
        let assignment = Assignment {
            manifest: self.manifest.clone(),
            holders: lender.holders.clone(),
            epoch: 1,
            context: 256,
            layers: 0..1,
            previous: HOST,
            next: HOST,
            quant,
            wire,
        };
        let borrower = lender.borrower.clone();
        self.run(async move { borrower.files(&assignment).await })
    }

    /// Reads a range as a load does: announced, and in pieces that straddle the chunks.
    pub fn try_load(&mut self, lender: &Lender, range: Range<usize>) -> Result<Vec<u8>, Problem> {
        const STEP: usize = 3_000_000;
        let (files, end) = (self.borrow(lender)?, range.end);
        let pieces = range.step_by(STEP).map(move |at| at as u64..end.min(at + STEP) as u64);
        self.run(async move {
            files.will_read(pieces.clone().map(|piece| (0, piece)));
            let mut all = Vec::new();
            for piece in pieces {
                all.extend(files.read(0, piece).await?);
            }
            Ok(all)
        })
    }

    /// Checks the bytes, and returns how many the origin, the hub and the host have served for it.
    pub fn load(&mut self, lender: &Lender, range: Range<usize>) -> [usize; 3] {
        assert!(self.try_load(lender, range.clone()).unwrap() == self.host.file[range]);
        self.served()
    }

    pub fn served(&self) -> [usize; 3] {
        [&self.origin, &self.hub, &self.host].map(|site| site.served.take())
    }
}

impl Wires {
    pub fn deliver(&self, from: DeviceId, to: DeviceId, frame: WeightsFrame) {
        _ = self.inboxes.borrow()[&to].unbounded_send((from, frame));
    }

    fn fly(&self, bytes: i64) {
        self.in_flight.update(|(now, most)| (now + bytes, most.max(now + bytes)));
    }
}

impl Source for Counted {
    fn files(&self) -> &[FileInfo] {
        &self.1
    }

    async fn read(&self, _: usize, range: Range<u64>) -> Result<Vec<u8>, Problem> {
        self.2.update(|read| read + (range.end - range.start) as usize);
        Ok(self.0[range.start as usize..range.end as usize].into())
    }
}
