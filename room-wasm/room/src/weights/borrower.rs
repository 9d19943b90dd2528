//! A lender's side: it borrows the room's model, and passes on what it has to other lenders.

use std::cell::RefCell;
use std::rc::Rc;

use futures::future::ready;
use futures::{Stream, StreamExt};
use pooled_engine::Source;
use pooled_protocol::pool::{Assignment, DeviceId};
use pooled_protocol::problem::Problem;
use pooled_protocol::weights::{Ask, WeightsFrame, Wish};

use super::Supplies;
use super::loan::Loan;
use super::peers::Peers;
use super::reader::Reader;
use super::sharing::{Answer, answer_all};

pub struct Borrower<'a, P: Supplies, S> {
    supplies: &'a P,
    peers: Rc<Peers<S>>,
    /// The last model. It outlasts its deal, for the next one and for other lenders.
    loan: RefCell<Option<Rc<Loan<'a, P, S>>>>,
}

impl<'a, P: Supplies, S: Fn(DeviceId, WeightsFrame) + 'a> Borrower<'a, P, S> {
    pub fn new(supplies: &'a P, send: S) -> Self {
        Self { supplies, peers: Peers::new(send).into(), loan: RefCell::default() }
    }

    pub fn set_direct(&self, devices: Vec<DeviceId>) {
        self.peers.direct.replace(devices);
    }

    /// Takes answers and gives them, until `frames` end.
    pub async fn listen(&self, frames: impl Stream<Item = (DeviceId, WeightsFrame)>) {
        let asks = frames.filter_map(|(from, frame)| match frame {
            WeightsFrame::Ask(ask) => ready(Some((from, ask))),
            answer => {
                self.peers.hear(from, answer);
                ready(None)
            }
        });
        let answer = async |Ask { manifest, chunk, wish, .. }| {
            let loan = self.loan.borrow().clone();
            let loan = loan.filter(|loan| loan.manifest.id == manifest && wish == Wish::Bytes)?;
            loan.pass_on(chunk).await.map(Answer::Bytes)
        };
        answer_all(asks, answer, &self.peers.send).await;
    }

    /// The model's files, for one load. [`Self::listen`] must run while they are read.
    pub async fn files(
        &self,
        Assignment { manifest, holders, .. }: &Assignment,
    ) -> Result<impl Source + use<'a, P, S>, Problem> {
        let loan = match self.loan.take().filter(|loan| loan.manifest.id == manifest.id) {
            Some(loan) => loan,
            None => Loan::open(self.supplies, self.peers.clone(), manifest).await?.into(),
        };
        self.loan.replace(Some(loan.clone()));
        loan.begin_load(holders).await;
        Ok(Reader::new(loan))
    }
}
