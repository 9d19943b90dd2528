//! A loan's files as the engine reads them, with the next chunks under way.

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::rc::Rc;

use futures::lock::Mutex;
use futures::stream::{self, LocalBoxStream};
use futures::{StreamExt, TryStreamExt};
use pooled_engine::{FileInfo, Source};
use pooled_protocol::pool::DeviceId;
use pooled_protocol::problem::Problem;
use pooled_protocol::weights::{Chunk, WEIGHT_CHUNK_BYTES, WeightsFrame};

use super::loan::Loan;
use super::{Supplies, vetting};

/// 8 MiB in flight.
const CHUNKS_AT_ONCE: usize = 2;
/// So far ahead that no chunk waits for a round trip, or for the host to hash it.
const HASHES_AT_ONCE: usize = 8;
/// One read ends in the chunk where the next begins, and weights begin in the header's.
const RECENT_CHUNKS: usize = 3;
/// Reads that no load has announced are of headers and small files. No pledge counts their memory.
const MOST_UNANNOUNCED: u64 = 256 << 20;

pub struct Reader<'a, P: Supplies, S> {
    loan: Rc<Loan<'a, P, S>>,
    files: Vec<FileInfo>,
    announced: RefCell<Option<BTreeSet<Chunk>>>,
    window: Mutex<Window<'a>>,
}

struct Window<'a> {
    /// The chunks that `coming` has yet to yield, in their order.
    due: BTreeSet<Chunk>,
    coming: LocalBoxStream<'a, Result<Vec<u8>, Problem>>,
    recent: VecDeque<(Chunk, Vec<u8>)>,
    unannounced: u64,
}

impl<'a, P: Supplies, S: Fn(DeviceId, WeightsFrame) + 'a> Reader<'a, P, S> {
    pub fn new(loan: Rc<Loan<'a, P, S>>) -> Self {
        let info = |(name, size): &(String, u64)| FileInfo { name: name.clone(), size: *size };
        let files = loan.manifest.files.iter().map(info).collect();
        let (due, recent, unannounced, announced) = Default::default();
        let window = Window { due, coming: stream::empty().boxed_local(), recent, unannounced };
        Self { loan, files, announced, window: Mutex::new(window) }
    }

    /// Gives up whatever was under way for these chunks, less those at hand.
    fn aim(&self, window: &mut Window<'a>, mut chunks: BTreeSet<Chunk>) {
        chunks.retain(|&chunk| window.find(chunk).is_none());
        let loan = self.loan.clone();
        let sought = stream::iter(chunks.clone()).map(move |chunk| {
            let loan = loan.clone();
            async move { Ok((loan.seek(chunk).await?, loan)) }
        });
        let fetch = async |(sought, loan): (_, Rc<Loan<'a, P, S>>)| loan.fetch(&sought).await;
        let fetches = sought.buffered(HASHES_AT_ONCE).map_ok(fetch);
        (window.due, window.coming) = (chunks, fetches.try_buffered(CHUNKS_AT_ONCE).boxed_local());
    }
}

impl Window<'_> {
    fn find(&self, chunk: Chunk) -> Option<&[u8]> {
        self.recent.iter().find(|(held, _)| *held == chunk).map(|(_, bytes)| &bytes[..])
    }

    async fn advance(&mut self) -> Result<(), Problem> {
        let bytes = self.coming.next().await.expect("a chunk is due");
        let chunk = self.due.pop_first().expect("a chunk is due");
        // After a failure the two are no longer in step.
        self.recent.push_front((chunk, bytes.inspect_err(|_| self.due.clear())?));
        self.recent.truncate(RECENT_CHUNKS);
        Ok(())
    }
}

impl<'a, P: Supplies, S: Fn(DeviceId, WeightsFrame) + 'a> Source for Reader<'a, P, S> {
    fn files(&self) -> &[FileInfo] {
        &self.files
    }

    fn will_read(&self, ranges: impl Iterator<Item = (usize, Range<u64>)>) {
        let chunks = ranges.flat_map(|(file, range)| Chunk::covering(file, range));
        self.announced.replace(Some(chunks.collect()));
    }

    async fn read(&self, file: usize, range: Range<u64>) -> Result<Vec<u8>, Problem> {
        let (mut window, mut all) = (self.window.lock().await, Vec::new());
        if let Some(announced) = self.announced.take() {
            // Only the first may come from those at hand: the others would be gone by their turn.
            window.recent.retain(|(chunk, _)| announced.first() == Some(chunk));
            self.aim(&mut window, announced);
        }
        let mut chunks: BTreeSet<_> = Chunk::covering(file, range.clone()).collect();
        while let Some(&chunk) = chunks.first() {
            if let Some(bytes) = window.find(chunk) {
                let within = |at: u64| at.saturating_sub(chunk.start()).min(WEIGHT_CHUNK_BYTES);
                all.extend(&bytes[within(range.start) as usize..within(range.end) as usize]);
                chunks.pop_first();
            } else if window.due.contains(&chunk) {
                window.advance().await?;
            } else {
                window.unannounced += range.end - range.start;
                if window.unannounced > MOST_UNANNOUNCED {
                    return Err(vetting::refusal("headers of over 256 MiB"));
                }
                self.aim(&mut window, chunks.clone());
            }
        }
        Ok(all)
    }
}
