//! Code mode's side of the page's link: the room's view, and requests with their replies.

use std::collections::BTreeMap;
use std::task::Poll;

use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::{Stream, StreamExt, stream};
use leptos::prelude::*;
use pooled_protocol::event::Event;
use pooled_protocol::frame::{RequestId, ToHost, ToMember};
use pooled_protocol::link::LinkEvent;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{MemberId, ModelState, RoomView};

use super::Page;

#[derive(Clone, Copy)]
pub struct Link {
    /// Both are `None` while this page is not in the room.
    pub you: RwSignal<Option<MemberId>>,
    pub room: RwSignal<Option<RoomView>>,
    page: Page,
    open: StoredValue<BTreeMap<RequestId, UnboundedSender<Event>>>,
    last_id: StoredValue<RequestId>,
}

/// Cancels its request when dropped, unless that has ended.
struct Ticket(Link, RequestId);

impl Link {
    pub fn new(page: Page) -> Self {
        let (you, room) = (RwSignal::new(None), RwSignal::new(None));
        Self { you, room, page, open: StoredValue::default(), last_id: StoredValue::new(0) }
    }

    pub fn send(self, frame: ToHost) {
        self.page.send(&frame);
    }

    /// Sends the frame that `frame` makes of a new id. Dropping the events withdraws the request.
    pub fn request(self, frame: impl FnOnce(RequestId) -> ToHost) -> impl Stream<Item = Event> {
        *self.last_id.write_value() += 1;
        let ticket = Ticket(self, self.last_id.get_value());
        let (events, mut heard) = unbounded();
        if self.you.get_untracked().is_some() {
            self.open.write_value().insert(ticket.1, events);
            self.send(frame(ticket.1));
        } else {
            let message = "This page is not in the room: send the request again once it is.";
            _ = events.unbounded_send(Event::Failed(Problem::new(Code::LinkBroken, message)));
        }
        stream::poll_fn(move |context| -> Poll<_> {
            let _held = &ticket;
            heard.poll_next_unpin(context)
        })
    }

    /// In tokens, where the room knows it.
    pub fn context(self) -> Option<u32> {
        match &self.room.read_untracked().as_ref()?.model {
            ModelState::Ready(model) => model.context,
            _ => None,
        }
    }

    pub fn hear(self, event: &LinkEvent) {
        match event {
            LinkEvent::Frame(ToMember::Admitted { you, .. }) => self.you.set(Some(*you)),
            LinkEvent::Frame(ToMember::Room(room)) => self.room.set(Some(RoomView::clone(room))),
            LinkEvent::Frame(ToMember::Reply { id, event }) => {
                let mut open = self.open.write_value();
                open.get(id).inspect(|events| _ = events.unbounded_send(event.clone()));
                if event.is_last() {
                    open.remove(id);
                }
            }
            LinkEvent::Lost(problem)
            | LinkEvent::Ended(problem)
            | LinkEvent::Frame(ToMember::Dismissed(problem)) => {
                self.you.set(None);
                self.room.set(None);
                for events in std::mem::take(&mut *self.open.write_value()).into_values() {
                    _ = events.unbounded_send(Event::Failed(problem.clone()));
                }
            }
            _ => {}
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let Self(link, id) = *self;
        if link.open.write_value().remove(&id).is_some() {
            link.send(ToHost::Cancel { id });
        }
    }
}
