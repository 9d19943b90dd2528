//! The further Workers that share a model on the CPU with the one that started them.

use futures::future::{LocalBoxFuture, join_all, select};
use futures::{FutureExt, StreamExt};
use gloo_timers::future::TimeoutFuture;
use js_sys::{Array, Reflect};
use pooled_room::cpu::{self, Board};
use wasm_bindgen::prelude::*;
use web_sys::MessageEvent;

use crate::board::SharedBoard;
use crate::port::{Child, Parent, lasting, scope};

/// The name of such a Worker.
pub const FOLLOWER: &str = "follower";
/// Beyond this, the work that each repeats outweighs what is shared.
const MOST_BY_DEFAULT: u32 = 8;
const START_MS: u32 = 30_000;

/// How many Workers to run on. Only an isolated page has shared memory.
pub fn size(threads: Option<u32>) -> usize {
    let isolated = Reflect::get(&scope(), &"crossOriginIsolated".into());
    if !isolated.is_ok_and(|isolated| isolated.is_truthy()) {
        return 1;
    }
    let cores = scope().navigator().hardware_concurrency() as u32;
    // All wait for the slowest, so sibling threads, slow cores and the browser's own are left alone.
    threads.unwrap_or((cores / 2).clamp(1, MOST_BY_DEFAULT)) as usize
}

/// A Worker that does not start is left out.
pub fn recruit(members: usize) -> LocalBoxFuture<'static, Box<dyn Board>> {
    Box::pin(async move {
        let followers = join_all((1..members).map(|_| start())).await;
        let followers: Vec<_> = followers.into_iter().flatten().collect();
        let members = followers.len() as u32 + 1;
        let memory = SharedBoard::memory(members);
        for (index, follower) in (1_u32..).zip(&followers) {
            follower.post_value(&Array::of3(&memory, &index.into(), &members.into()));
        }
        Box::new(SharedBoard::leading(&memory, followers)) as Box<dyn Board>
    })
}

async fn start() -> Option<Child> {
    let follower = Child::start(FOLLOWER);
    let mut ready = follower.listen(|_| false);
    let patience = TimeoutFuture::new(START_MS).map(|()| None);
    let (ready, _) = select(ready.next(), patience).await.factor_first();
    (ready == Some(true)).then_some(follower)
}

/// Says that this Worker is ready, and follows once it is given its place.
pub fn follow() {
    std::panic::set_hook(Box::new(|panic| {
        console_error_panic_hook::hook(panic);
        SharedBoard::crash();
    }));
    scope().set_onmessage(Some(&lasting(|event: MessageEvent| {
        let place: Array = event.data().unchecked_into();
        let [index, members] = [1, 2].map(|at| place.get(at).unchecked_into_f64() as u32);
        let board = SharedBoard::following(place.get(0).unchecked_ref(), index, members);
        // Whatever ends it, the leader knows too.
        wasm_bindgen_futures::spawn_local(cpu::follow(Box::new(board)).map(drop));
    })));
    Parent::post(&true);
}
