//! The page's copy of the chat.

use pooled_protocol::chat::{ChatUpdate, Conclusion, ExchangeId, Transcript};
use pooled_protocol::problem::{Code, Problem};

/// The link is over, so the answers under way will not go on.
pub fn interruptions(transcript: &Transcript) -> Vec<ChatUpdate> {
    let message = "The link to the host broke during this answer.";
    let end = |id: ExchangeId| {
        ChatUpdate::Ended(id, Conclusion::Failed(Problem::new(Code::Stopped, message)))
    };
    transcript
        .exchanges()
        .iter()
        .filter(|it| it.conclusion.is_none())
        .map(|it| end(it.id))
        .collect()
}
