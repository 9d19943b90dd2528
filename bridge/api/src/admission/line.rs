//! The order in which admitted requests go to the room.

use std::cmp::Reverse;

use pooled_protocol::frame::RequestId;

/// A request that this many later ones have passed goes before all that are later. Ageing by turns
/// and not by seconds means the same on a fast model and a slow one.
pub const MAX_OVERTAKEN: u32 = 8;

/// In order of arrival.
#[derive(Default)]
pub struct Line(Vec<Place>);

struct Place {
    id: RequestId,
    priority: i64,
    overtaken: u32,
    is_sent: bool,
}

impl Line {
    pub fn join(&mut self, id: RequestId, priority: i64) {
        self.0.push(Place { id, priority, overtaken: 0, is_sent: false });
    }

    pub fn leave(&mut self, id: RequestId) {
        self.0.retain(|place| place.id != id);
    }

    /// Waiting or sent.
    pub fn open(&self) -> usize {
        self.0.len()
    }

    pub fn sent(&self) -> usize {
        self.0.iter().filter(|place| place.is_sent).count()
    }

    /// The next to go comes first.
    pub fn waiting(&self) -> Vec<RequestId> {
        let mut waiting = Vec::from_iter(self.0.iter().filter(|place| !place.is_sent));
        // The sort is stable, and `None` comes first.
        waiting.sort_by_key(|it| (it.overtaken < MAX_OVERTAKEN).then_some(Reverse(it.priority)));
        waiting.iter().map(|place| place.id).collect()
    }

    pub fn send(&mut self, id: RequestId) {
        for place in &mut self.0 {
            if place.id == id {
                place.is_sent = true;
                return;
            }
            place.overtaken += u32::from(!place.is_sent);
        }
    }

    /// The room has turned it away. It waits again with its own priority and arrival.
    pub fn take_back(&mut self, id: RequestId) {
        self.0.iter_mut().filter(|place| place.id == id).for_each(|place| place.is_sent = false);
    }
}
