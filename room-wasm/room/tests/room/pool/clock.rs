//! Runs every device's tasks on one thread, and moves the time only when all of them wait.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::LocalBoxFuture;
use pooled_protocol::Millis;

#[derive(Clone, Default)]
pub struct Clock(Rc<Agenda>);

/// By time, and then in the order that they were set.
type Timers = BTreeMap<(Millis, u64), Box<dyn FnOnce()>>;

#[derive(Default)]
struct Agenda {
    now: Cell<Millis>,
    count: Cell<u64>,
    timers: RefCell<Timers>,
}

pub struct Task {
    future: Option<LocalBoxFuture<'static, ()>>,
    woken: Arc<Woken>,
    /// It is not run before this, as in a tab that sleeps.
    pub frozen_until: Millis,
}

struct Woken(AtomicBool);

impl Clock {
    pub fn now(&self) -> Millis {
        self.0.now.get()
    }

    pub fn after(&self, delay: Millis, action: impl FnOnce() + 'static) {
        self.0.count.update(|count| count + 1);
        self.0
            .timers
            .borrow_mut()
            .insert((self.now() + delay, self.0.count.get()), Box::new(action));
    }

    pub async fn sleep(&self, duration: Millis) {
        let (ring, rung) = oneshot::channel();
        self.after(duration, || _ = ring.send(()));
        _ = rung.await;
    }

    /// Jumps to the next timer and fires it.
    pub fn advance(&self) {
        let ((at, _), action) = self.0.timers.borrow_mut().pop_first().expect("links tick");
        self.0.now.set(at);
        action();
    }

    /// Timers hold what holds the clock.
    pub fn stop(&self) {
        drop(self.0.timers.take());
    }
}

impl Task {
    pub fn new(future: impl Future<Output = ()> + 'static) -> Self {
        Self {
            future: Some(future.boxed_local()),
            woken: Arc::new(Woken(true.into())),
            frozen_until: 0,
        }
    }

    /// Returns whether there was anything to do.
    pub fn run(&mut self, now: Millis) -> bool {
        let Some(future) = self.future.as_mut().filter(|_| now >= self.frozen_until) else {
            return false;
        };
        let is_woken = self.woken.0.swap(false, Ordering::Relaxed);
        if is_woken
            && future
                .poll_unpin(&mut Context::from_waker(&Waker::from(self.woken.clone())))
                .is_ready()
        {
            self.kill();
        }
        is_woken
    }

    pub fn kill(&mut self) {
        self.future = None;
    }
}

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}
