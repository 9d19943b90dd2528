//! Events for the scripted room, and parts of the requests that it is asked.

use pooled_protocol::event::{Ending, Event, Piece};
use pooled_protocol::request::{Call, Message, Request};

use crate::harness::{ACCEPTED, DONE, finished, text};

pub fn piece(choice: u8, piece: Piece) -> Event {
    Event::Piece { choice, piece }
}

pub fn thought(text: &str) -> Event {
    piece(0, Piece::Reasoning(text.into()))
}

pub fn call(choice: u8, name: &str) -> Event {
    piece(choice, Piece::CallStart { name: name.into() })
}

pub fn arguments(choice: u8, fragment: &str) -> Event {
    piece(choice, Piece::CallArguments(fragment.into()))
}

pub const CALL_END: Event = Event::Piece { choice: 0, piece: Piece::CallEnd };

/// A whole answer around these pieces.
pub fn answer(pieces: impl IntoIterator<Item = Event>, ending: Ending) -> Vec<Event> {
    let opening = [ACCEPTED, Event::Started, Event::Prefill { done: 9, total: 9 }];
    opening.into_iter().chain(pieces).chain([finished(0, ending), DONE]).collect()
}

/// Reasoning, text and a call of `f`, each in two pieces.
pub fn every_kind() -> Vec<Event> {
    let (said, called) =
        ([text(0, "é\n\n"), text(0, "😀")], [arguments(0, "{\"a\": "), arguments(0, "1}")]);
    [&[thought("Hm"), thought("?")][..], &said, &[call(0, "f")], &called, &[CALL_END]].concat()
}

/// Of the reasoning in [`every_kind`].
pub const SIGNATURE: &str = "pooled1.SG0_";

pub fn user(text: &str) -> Message {
    Message::User(text.into())
}

/// A call is its id, name and arguments.
pub fn assistant(reasoning: Option<&str>, text: &str, calls: &[[&str; 3]]) -> Message {
    let calls = calls.iter().map(|call| call.map(String::from));
    let calls = calls.map(|[id, name, arguments]| Call { id, name, arguments }).collect();
    Message::Assistant { reasoning: reasoning.map(String::from), text: text.into(), calls }
}

pub fn result(call_id: &str, text: &str) -> Message {
    Message::ToolResult { call_id: call_id.into(), text: text.into() }
}

pub fn tool_names(request: &Request) -> Vec<&str> {
    request.tools.iter().map(|tool| &*tool.name).collect()
}
