//! The host keeps the draft layer while others run the last layers.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use pooled_protocol::options::Split;
use pooled_protocol::pass::{MAX_DRAFTS, Pass, Want};
use pooled_protocol::pool::{Lap, PeerFrame};

use super::world::{DRAFTING, World, alone};

/// The most rows that one lap has brought back, and the most drafts.
static MOST: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];

fn note(frame: &mut PeerFrame) {
    if let PeerFrame::Lap(Lap { pass: Some(Pass { want, .. }), .. }) = frame
        && let Want::Rows { count, drafts } = *want
    {
        MOST[0].fetch_max(count, Relaxed);
        MOST[1].fetch_max(drafts, Relaxed);
    }
}

#[test]
fn a_ring_with_the_draft_layer_answers_as_one_device_does_also_after_a_cancelled_prompt() {
    let mut world = World::with(&DRAFTING, 4, |_, options| {
        (options.gb, options.split, options.devices) = (Some(1.0), Split::Memory, 2);
    });
    let lender = world.lend(4);
    world.wait_until_ready();
    assert_eq!(world.ring(), [lender]);
    world.lenders[lender].knobs.tamper.set(Some(note));

    let long = "The quick brown fox. ".repeat(50);
    world.ask(&long);
    world.run_until(|_| MOST[0].load(Relaxed) > 1 + MAX_DRAFTS as u32);
    world.cancel();
    for question in ["Hi.", &long] {
        assert_eq!(world.answer(question), alone(&DRAFTING, question));
    }
    assert!(MOST[1].load(Relaxed) > 0, "no lap had drafts");
}
