use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::settings::Audience;
use pooled_protocol::view::{DeviceState, MemberId};
use pooled_web::{report, wording};

use crate::chat::{said, transcript};
use crate::pool::room;
use crate::session::in_room;

#[test]
fn the_picture_has_the_ring_and_the_last_speed() {
    let chat = transcript([said(1, MemberId(1), Audience::Everyone)]);
    let picture = report::picture(&room(), &chat).unwrap();
    assert_eq!(picture.summary, "31.4 tok/s · 3 devices");
    assert_eq!(picture.devices[1], ("Layers 11–29 · CPU · 95 MB of 100 MB".into(), 19));
}

#[test]
fn diagnostics_name_every_device_and_nobody() {
    let mut room = room();
    room.pool.devices[3].state = DeviceState::Out(Problem::new(Code::BadNumbers, "Cy sent NaN."));
    let text = report::diagnostics(&in_room(room), "A browser");
    assert_eq!(text.matches("\nDevice: ").count(), 4, "{text}");
    assert!(text.contains("bad_numbers") && text.contains("A browser"), "{text}");
    assert!(!["Ada", "Bo", "Cy"].iter().any(|name| text.contains(name)), "{text}");
}

#[test]
fn the_header_counts_no_devices_while_the_ring_is_broken() {
    let mut room = room();
    assert_eq!(wording::headline(&in_room(room.clone())).0, "ready");
    room.pool.devices[2].state = DeviceState::Stalled;
    let (state, words) = wording::headline(&in_room(room));
    assert_eq!((state, words.trim()), ("paused", "waits for its devices"));
}
