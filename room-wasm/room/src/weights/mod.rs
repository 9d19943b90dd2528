//! A model's files between the devices of a room.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;

use futures::channel::oneshot;
use futures::{Stream, StreamExt};
use pooled_engine::{FileInfo, Source};
use pooled_protocol::pool::{Assignment, DeviceId};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::random;
use pooled_protocol::weights::{Manifest, WeightsFrame};

const CHUNK_BYTES: u64 = 4 << 20;

pub fn manifest(files: &impl Source) -> Manifest {
    let files = files.files().iter().map(|file| (file.name.clone(), file.size)).collect();
    Manifest { id: u64::from_le_bytes(random()), files }
}

/// The host's side: answers lenders until `asked` ends.
pub async fn share(
    files: &impl Source,
    own: &Manifest,
    asked: impl Stream<Item = (DeviceId, WeightsFrame)>,
    send: impl Fn(DeviceId, WeightsFrame),
) {
    asked
        .for_each(async |(from, frame)| {
            let WeightsFrame::Read { request, manifest, file, range } = frame else { return };
            let size = own.files.get(file as usize).map_or(0, |&(_, size)| size);
            let is_sound =
                range.start < range.end && range.end <= size.min(range.start + CHUNK_BYTES);
            let bytes = match manifest == own.id && is_sound {
                true => files.read(file as usize, range).await.map(Into::into),
                false => Err(missing()),
            };
            send(from, WeightsFrame::Bytes { request, bytes });
        })
        .await;
}

type Reply = oneshot::Sender<Result<Vec<u8>, Problem>>;

/// A lender's side.
pub struct Borrower<S> {
    send: S,
    last_request: Cell<u64>,
    waiting: RefCell<BTreeMap<u64, Reply>>,
}

struct Borrowed<'a, S> {
    borrower: &'a Borrower<S>,
    manifest: u64,
    files: Vec<FileInfo>,
}

impl<S: Fn(DeviceId, WeightsFrame)> Borrower<S> {
    pub fn new(send: S) -> Self {
        Self { send, last_request: Cell::new(0), waiting: RefCell::default() }
    }

    pub fn set_direct(&self, _: Vec<DeviceId>) {}

    pub async fn listen(&self, frames: impl Stream<Item = (DeviceId, WeightsFrame)>) {
        frames
            .for_each(async |frame| {
                if let (DeviceId::HOST, WeightsFrame::Bytes { request, bytes }) = frame
                    && let Some(waiting) = self.waiting.borrow_mut().remove(&request)
                {
                    _ = waiting.send(bytes.map(|bytes| bytes.into_vec()));
                }
            })
            .await;
    }

    pub fn files(&self, assignment: &Assignment) -> impl Source {
        let Manifest { id, files } = &assignment.manifest;
        let files = files.iter().map(|(name, size)| FileInfo { name: name.clone(), size: *size });
        Borrowed { borrower: self, manifest: *id, files: files.collect() }
    }
}

impl<S: Fn(DeviceId, WeightsFrame)> Source for Borrowed<'_, S> {
    fn files(&self) -> &[FileInfo] {
        &self.files
    }

    async fn read(&self, file: usize, range: Range<u64>) -> Result<Vec<u8>, Problem> {
        let (Borrower { send, last_request, waiting }, mut all) = (self.borrower, Vec::new());
        for start in range.clone().step_by(CHUNK_BYTES as usize) {
            last_request.update(|last| last + 1);
            let (request, (sender, reply)) = (last_request.get(), oneshot::channel());
            waiting.borrow_mut().insert(request, sender);
            let (manifest, range) = (self.manifest, start..range.end.min(start + CHUNK_BYTES));
            send(
                DeviceId::HOST,
                WeightsFrame::Read { request, manifest, file: file as u32, range },
            );
            all.extend(reply.await.map_err(|_| missing())??);
        }
        Ok(all)
    }
}

fn missing() -> Problem {
    Problem::new(Code::ModelMissing, "The host no longer has this model.")
}
