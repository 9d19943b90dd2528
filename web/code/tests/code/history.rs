//! The order in which a history gives up its details.

use pooled_code::history::{Answered, History};
use pooled_protocol::request::Message;

#[test]
fn results_are_stubbed_then_requests_folded_then_the_oldest_dropped() {
    let mut history = History::default();
    for request in ["Make\n a game", "Mend it"] {
        history.begin("Files.".into(), request.into());
        history.add_change("a.js");
        for _ in 0..3 {
            history.add_step(String::new());
            history.add_call(Answered {
                tool: "read_file".into(),
                arguments: "{}".into(),
                result: "x".repeat(500),
            });
        }
    }
    // The opening, and for each result whether it is whole.
    let shape = |history: &History| {
        let messages = history.messages();
        let Message::User(opening) = &messages[0] else { panic!() };
        let results = messages.iter().filter_map(|message| match message {
            Message::ToolResult { text, .. } => Some(if text.len() == 500 { 'W' } else { 's' }),
            _ => None,
        });
        format!("{opening} {}", String::from_iter(results))
    };
    let shapes: Vec<_> = std::iter::from_fn(|| history.shrink().then(|| shape(&history))).collect();
    let expected = [
        "Files.\n\nMake\n a game ssssWW",
        "Earlier request: Make a game (changed a.js)\nFiles.\n\nMend it sWW",
        "Files.\n\nMend it sWW",
        "Files.\n\nMend it\n\n(Left out: your first 1 step.) WW",
        "Files.\n\nMend it\n\n(Left out: your first 2 steps.) W",
    ];
    assert_eq!(shapes, expected);
}
