//! Pins the bytes of every frame. A failure here means that `VERSION` must go up, unless the frame
//! stays on the host, as `StartModel` does.

use std::fmt::Debug;

use pooled_protocol::chat::*;
use pooled_protocol::event::*;
use pooled_protocol::frame::*;
use pooled_protocol::invite::ClaimToken;
use pooled_protocol::options::{ModelName, ModelOptions, Split};
use pooled_protocol::pass::*;
use pooled_protocol::pool::*;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::relay::*;
use pooled_protocol::request::{Message, Request};
use pooled_protocol::settings::{Audience, Settings};
use pooled_protocol::sharing::{Card, Showcase};
use pooled_protocol::view::*;
use pooled_protocol::{Malformed, VERSION, decode, encode};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Each value's bytes as a line, after checking that they read back whole and not when cut.
fn lines<T: Serialize + DeserializeOwned + PartialEq + Debug>(values: Vec<T>) -> String {
    let line = |value: T| {
        let bytes = encode(&value);
        assert_eq!(decode::<T>(&bytes[..bytes.len() - 1]), Err(Malformed));
        assert_eq!(decode(&bytes), Ok(value));
        hex::encode(bytes) + "\n"
    };
    values.into_iter().map(line).collect()
}

fn problem() -> Problem {
    Problem::new(Code::ContextFull { tokens: 9, limit: 8 }, "p")
}

fn to_host() -> Vec<ToHost> {
    let request = Box::new(Request::new(vec![Message::User("u".into())]));
    vec![
        ToHost::Ask { id: 1, client: "c".into(), request: request.clone() },
        ToHost::Count { id: 1, request },
        ToHost::Chat { id: 1, wish: Wish::Edit(ExchangeId(2), "q".into()) },
        ToHost::Cancel { id: 1 },
        ToHost::Stop { turn: TurnId(2) },
        ToHost::Admit { member: MemberId(3), allow: true },
        ToHost::SetOpenDoor(true),
        ToHost::StartModel(ModelOptions::new(ModelName::Catalogue("m".into()))),
        ToHost::NewChat,
        ToHost::CancelModel,
        ToHost::Lend(Pledge { bytes: 9, adapter: "a".into(), is_slow: true }),
        ToHost::Tunnel { to: DeviceId(2), bytes: vec![9] },
        ToHost::Approve { device: DeviceId(2), allow: true },
        ToHost::SetOpenLending(true),
        ToHost::Deal(Split::Memory),
        ToHost::DealByHand(vec![(DeviceId(2), 3)]),
        ToHost::Showcase(Some(Showcase { title: "t".into(), may_drive: true })),
        ToHost::Share(Card { title: "t".into(), revision: [7; 32], files: 2, bytes: 3 }),
        ToHost::Post { to: MemberId(3), bytes: vec![9] },
        ToHost::Kick(MemberId(3)),
        ToHost::Rotate,
        ToHost::Configure(Settings::default()),
        ToHost::EndRoom,
    ]
}

fn to_member() -> Vec<ToMember> {
    let count = Count { prompt: Some(5), hidden: 1 };
    let events = [
        Event::Counted(count),
        Event::Accepted(count),
        Event::Queued { ahead: 2 },
        Event::Started,
        Event::Prefill { done: 1, total: 5 },
        Event::Piece { choice: 0, piece: Piece::Text { text: "t".into(), logprobs: vec![] } },
        Event::Piece { choice: 1, piece: Piece::CallStart { name: "f".into() } },
        Event::Finished { choice: 0, ending: Ending::ContextFull },
        Event::Done(Usage { generated: Some(7), ..Usage::default() }),
        Event::Failed(problem()),
    ];
    let mut frames = vec![
        ToMember::Lobby { digits: 123_456 },
        ToMember::Admitted { you: MemberId(1), role: Role::Host },
        ToMember::Dismissed(problem()),
        ToMember::Room(Box::default()),
        ToMember::Chat(ChatUpdate::Text(ExchangeId(2), "t".into())),
        ToMember::Chat(ChatUpdate::Exchange(Box::new(Exchange {
            id: ExchangeId(2),
            turn: TurnId(3),
            asker: MemberId(4),
            asker_name: "n".into(),
            audience: Audience::Host,
            question: "q".into(),
            reasoning: "r".into(),
            answer: "a".into(),
            memory_from: ExchangeId(1),
            forgotten: 5,
            prompt: Some(6),
            conclusion: Some(Conclusion::Failed(problem())),
        }))),
        ToMember::ApiRequest(Box::new(ApiRequestView {
            turn: TurnId(3),
            bridge: MemberId(4),
            client: "c".into(),
            prompt: Some(6),
            text: Some(ApiText { question: "q".into(), answer: "a".into() }),
            conclusion: None,
        })),
        ToMember::Post { from: MemberId(3), bytes: vec![9] },
        ToMember::Refused(Problem::new(Code::Internal, "p")),
        ToMember::Lending(DeviceId(2)),
        ToMember::Tunnel { from: DeviceId(2), bytes: vec![9] },
    ];
    frames.extend(events.map(|event| ToMember::Reply { id: 1, event }));
    frames
}

#[test]
fn frames_keep_their_bytes() {
    let to_relay = vec![
        ToRelay::Claim { token: ClaimToken([7; 32]), instance: 1 },
        ToRelay::Join,
        ToRelay::Send { to: PeerId(2), bytes: vec![9] },
        ToRelay::Drop(PeerId(2)),
        ToRelay::Ping,
    ];
    let from_relay = vec![
        FromRelay::Opened,
        FromRelay::Refused(problem()),
        FromRelay::Deliver { from: PeerId(2), bytes: vec![9] },
        FromRelay::Left(PeerId(2)),
        FromRelay::Pong,
    ];
    let pass = Pass {
        pos: 3,
        ops: vec![CacheOp::RollBack(3)],
        rows: Rows::Activations { layer: 2, count: 1, values: Values::F16(vec![0, 0x3c]) },
        want: Want::token(Pick::greedy(384)),
    };
    let ops = vec![
        CacheOp::Checkpoint(5),
        CacheOp::Save { page: 0, slot: 6 },
        CacheOp::Restore { page: 0, slot: 7 },
        CacheOp::Rewind(8),
    ];
    let swap = Pass { pos: 3, ops, rows: Rows::Tokens(vec![9]), want: Want::Nothing };
    let shape = Shape { max_rows: 1, slots: 2, checkpoints: Some(3), can_draft: true };
    let to_next = Some(LinkView { kind: LinkKind::Relayed, round_trip: 4 });
    let rows = Pass { want: Want::Rows { count: 2, drafts: 1 }, ..pass.clone() };
    let between_devices = vec![
        PeerFrame::Release,
        PeerFrame::Gone(DeviceId(2)),
        PeerFrame::Loaded { epoch: 1, shape },
        PeerFrame::Fault { epoch: 1, culprit: Culprit::Previous, problem: problem() },
        PeerFrame::Status { epoch: 1, laps_done: 2, to_next },
        PeerFrame::Lap(Lap { epoch: 1, seq: 2, pass: Some(rows), micros: vec![3] }),
    ];
    let all = [
        lines(to_host()),
        lines(to_member()),
        lines(to_relay),
        lines(from_relay),
        lines(vec![pass, swap]),
        lines(between_devices),
    ];
    let now = format!("version {VERSION}\n\n{}", all.join("\n"));
    assert!(now == include_str!("wire.txt"), "the wire is now:\n{now}");
}
