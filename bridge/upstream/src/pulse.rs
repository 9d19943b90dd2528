//! Signs of life for a turn that has nothing to say: its server queues, reads or is rate limited,
//! or its output is held back. A bridge gives up on a silent room, and only we can tell the two apart.

use std::convert::Infallible;
use std::sync::Mutex;
use std::time::Duration;

use pooled_protocol::event::Event;
use tokio::time::{Instant, sleep_until};

const EVERY: Duration = Duration::from_secs(30);

/// Passes a turn's events on, and repeats its progress between them.
pub struct Pulse<F>(Mutex<State<F>>);

struct State<F> {
    emit: F,
    done: u32,
    total: u32,
    due: Instant,
}

impl<F: FnMut(Event)> Pulse<F> {
    pub fn new(prompt: u32, emit: F) -> Self {
        Self(Mutex::new(State { emit, done: 0, total: prompt, due: Instant::now() + EVERY }))
    }

    pub fn emit(&self, event: Event) {
        let state = &mut *self.0.lock().unwrap();
        (state.done, state.total) = match event {
            Event::Prefill { done, total } => (done, total),
            _ => (state.total, state.total),
        };
        state.due = Instant::now() + EVERY;
        (state.emit)(event);
    }

    pub async fn beat(&self) -> Infallible {
        loop {
            let State { done, total, due, .. } = *self.0.lock().unwrap();
            if due <= Instant::now() {
                self.emit(Event::Prefill { done, total });
            }
            sleep_until(due).await;
        }
    }
}
