//! Answers other devices' requests for chunks.

use std::cell::RefCell;
use std::collections::BTreeMap;

use futures::channel::mpsc::unbounded;
use futures::future::{join, ready};
use futures::{Stream, StreamExt};
use pooled_engine::Source;
use pooled_protocol::pool::DeviceId;
use pooled_protocol::weights::{Ask, Hash, Manifest, WEIGHT_PIECE_BYTES, WeightsFrame, Wish};

use super::Hashed;
use crate::runner::yield_now;

/// A sound lender has ten open, and as many from a load that it has given up.
const MOST_WAITING: usize = 32;
/// One is read while another is hashed.
const AT_ONCE: usize = 2;

pub enum Answer {
    Hash(Hash),
    Bytes(Vec<u8>),
}

/// The host's side: answers lenders until `asked` ends. A chunk is hashed when first asked for.
pub async fn share(
    files: &impl Source,
    own: &Manifest,
    asked: impl Stream<Item = (DeviceId, WeightsFrame)>,
    send: impl Fn(DeviceId, WeightsFrame),
) {
    let hashes = RefCell::new(BTreeMap::new());
    let answer = async |Ask { manifest, chunk, wish, .. }| {
        let range = own.range_of(chunk).filter(|_| manifest == own.id)?;
        let read = async { files.read(chunk.file as usize, range).await.ok() };
        let known = hashes.borrow().get(&chunk).copied();
        Some(match (wish, known) {
            (Wish::Bytes, _) => Answer::Bytes(read.await?),
            (Wish::Hash, Some(hash)) => Answer::Hash(hash),
            (Wish::Hash, None) if own.provenance.is_streamed => return None,
            (Wish::Hash, None) => {
                let Hashed { hash, .. } = Hashed::of(read.await?);
                hashes.borrow_mut().insert(chunk, hash);
                Answer::Hash(hash)
            }
        })
    };
    let asks = asked.filter_map(|frame| match frame {
        (from, WeightsFrame::Ask(ask)) => ready(Some((from, ask))),
        _ => ready(None),
    });
    answer_all(asks, answer, &send).await;
}

/// In the order of asking. A device that has too many requests waiting gets no answer to more.
pub async fn answer_all(
    asks: impl Stream<Item = (DeviceId, Ask)>,
    answer: impl AsyncFn(Ask) -> Option<Answer>,
    send: &impl Fn(DeviceId, WeightsFrame),
) {
    let (waiting, (queue, queued)) = (&RefCell::new(BTreeMap::new()), unbounded());
    let admitting = asks.for_each(move |(from, ask)| {
        if let count @ &mut (..MOST_WAITING) = waiting.borrow_mut().entry(from).or_insert(0) {
            *count += 1;
            _ = queue.unbounded_send((from, ask));
        }
        ready(())
    });
    let answering = queued.for_each_concurrent(AT_ONCE, async |(from, ask): (DeviceId, Ask)| {
        let request = ask.request;
        match answer(ask).await {
            None => send(from, WeightsFrame::Lacks { request }),
            Some(Answer::Hash(hash)) => send(from, WeightsFrame::Hash { request, hash }),
            Some(Answer::Bytes(bytes)) => bytes.chunks(WEIGHT_PIECE_BYTES).for_each(|piece| {
                send(from, WeightsFrame::Piece { request, bytes: piece.to_vec().into() });
            }),
        }
        waiting.borrow_mut().entry(from).and_modify(|count| *count -= 1);
        // Passes run on this thread too.
        yield_now().await;
    });
    join(admitting, answering).await;
}
