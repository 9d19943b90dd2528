//! A lender's requests to the host and to other lenders.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use futures::channel::oneshot;
use pooled_protocol::pool::DeviceId;
use pooled_protocol::weights::{Ask, Chunk, WEIGHT_PIECE_BYTES, WeightsFrame, Wish};

use super::Supplies;
use super::silence::unless_silent;

pub struct Peers<S> {
    pub send: S,
    /// Those that this device has direct links to.
    pub direct: RefCell<Vec<DeviceId>>,
    last_request: Cell<u64>,
    open: RefCell<BTreeMap<u64, Request>>,
    /// How many answers and pieces each device has given.
    heard: RefCell<BTreeMap<DeviceId, u64>>,
}

/// Why a source gave nothing.
#[derive(Clone, Copy, PartialEq)]
pub enum Miss {
    /// It may have the next chunk.
    Lacks,
    Silent,
    Failed,
    WrongBytes,
}

struct Request {
    to: DeviceId,
    length: usize,
    bytes: Vec<u8>,
    reply: oneshot::Sender<Result<Vec<u8>, Miss>>,
}

impl<S: Fn(DeviceId, WeightsFrame)> Peers<S> {
    pub fn new(send: S) -> Self {
        let (direct, last_request, open, heard) = Default::default();
        Self { send, direct, last_request, open, heard }
    }

    /// Exactly `length` bytes: those of a chunk or of its hash.
    pub async fn ask(
        &self,
        clock: &impl Supplies,
        to: DeviceId,
        (manifest, chunk, wish): (u64, Chunk, Wish),
        length: usize,
    ) -> Result<Vec<u8>, Miss> {
        self.last_request.update(|last| last + 1);
        let (request, (reply, answer)) = (self.last_request.get(), oneshot::channel());
        self.open.borrow_mut().retain(|_, open| !open.reply.is_canceled());
        self.open.borrow_mut().insert(request, Request { to, length, bytes: Vec::new(), reply });
        (self.send)(to, WeightsFrame::Ask(Ask { request, manifest, chunk, wish }));
        let heard = || self.heard.borrow().get(&to).copied().unwrap_or(0);
        let answer = unless_silent(clock, heard, answer).await.ok_or(Miss::Silent)?;
        answer.unwrap_or(Err(Miss::Failed))
    }

    /// Takes an answer, or a piece of one.
    pub fn hear(&self, from: DeviceId, frame: WeightsFrame) {
        let (request, part) = match &frame {
            WeightsFrame::Hash { request, hash } => (*request, Some(&hash[..])),
            WeightsFrame::Piece { request, bytes } => (*request, Some(&bytes[..])),
            WeightsFrame::Lacks { request } => (*request, None),
            WeightsFrame::Ask(_) => return,
        };
        let mut open = self.open.borrow_mut();
        let asked = open.get_mut(&request).filter(|asked| asked.to == from);
        // The host's answer may wait behind what an earlier load asked for. Another lender must
        // not be able to hold up a load with frames that nobody wants.
        if asked.is_some() || from == DeviceId::HOST {
            *self.heard.borrow_mut().entry(from).or_default() += 1;
        }
        if let Some(outcome) = asked.and_then(|asked| asked.take(part))
            && let Some(done) = open.remove(&request)
        {
            _ = done.reply.send(outcome);
        }
    }
}

impl Request {
    /// The outcome, if this part settles it.
    fn take(&mut self, part: Option<&[u8]>) -> Option<Result<Vec<u8>, Miss>> {
        let Some(part) = part else { return Some(Err(Miss::Lacks)) };
        if part.len() != WEIGHT_PIECE_BYTES.min(self.length - self.bytes.len()) {
            return Some(Err(Miss::WrongBytes));
        }
        self.bytes.extend(part);
        (self.bytes.len() == self.length).then(|| Ok(std::mem::take(&mut self.bytes)))
    }
}
