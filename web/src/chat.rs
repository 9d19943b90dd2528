//! What the page reads off its copy of the chat.

use pooled_protocol::chat::{ChatUpdate, Conclusion, Exchange, ExchangeId, Thread, Transcript};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::settings::Audience;
use pooled_protocol::view::MemberId;

use crate::wording::count;

/// What stands at an exchange because of the others.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Marks {
    /// The one that this member may continue, regenerate or edit.
    pub open: Option<ExchangeId>,
    /// For each thread that has outgrown the context, where the model's memory begins.
    pub memories: Vec<(ExchangeId, String)>,
}

/// How much of the context a thread's last exchange took.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fill {
    pub tokens: u32,
    /// Exchanges that were left out of its prompt.
    pub forgotten: u32,
}

impl Marks {
    /// An exchange whose audience is wider than `today`'s stays as it is.
    pub fn of(transcript: &Transcript, you: Option<MemberId>, today: Audience) -> Self {
        let newest_first = || transcript.exchanges().iter().rev();
        let own = newest_first().find(|it| Some(it.asker) == you);
        let open = own
            .filter(|it| it.audience >= today && transcript.is_open_to(it.id, it.asker))
            .map(|it| it.id);
        let (mut threads, mut memories) = (Vec::new(), Vec::new());
        for last in newest_first() {
            if !threads.contains(&last.thread()) {
                threads.push(last.thread());
                memories
                    .extend((last.forgotten > 0).then(|| (last.memory_from, memory(last, you))));
            }
        }
        Self { open, memories }
    }

    pub fn memory_at(&self, id: ExchangeId) -> Option<&str> {
        self.memories.iter().find(|(at, _)| *at == id).map(|(_, words)| words.as_str())
    }

    pub fn exchanges(&self) -> impl Iterator<Item = ExchangeId> {
        self.memories.iter().map(|(id, _)| *id).chain(self.open)
    }
}

fn memory(last: &Exchange, you: Option<MemberId>) -> String {
    let whose = match last.thread() {
        Thread::Own(asker, _) if Some(asker) != you => format!(" of {}", last.asker_name),
        _ => String::new(),
    };
    format!("The model's memory{whose} begins here: {}", left_out(last.forgotten))
}

pub fn left_out(exchanges: u32) -> String {
    format!("{} left out", count(exchanges, "earlier exchange"))
}

/// `None` while the thread is empty, or nobody has counted.
pub fn fill(transcript: &Transcript, thread: Thread) -> Option<Fill> {
    let last = transcript.thread(thread).next_back()?;
    let tokens = match &last.conclusion {
        Some(Conclusion::Answered { usage, .. }) => {
            usage.prompt.or(last.prompt)?.saturating_add(usage.generated.unwrap_or(0))
        }
        _ => last.prompt?,
    };
    Some(Fill { tokens, forgotten: last.forgotten })
}

/// The link is over, so the answers under way will not go on.
pub fn interruptions(transcript: &Transcript) -> Vec<ChatUpdate> {
    let broken = Problem::new(Code::Stopped, "The link to the host broke during this answer.");
    let under_way = transcript.exchanges().iter().filter(|it| it.conclusion.is_none());
    under_way.map(|it| ChatUpdate::Ended(it.id, Conclusion::Failed(broken.clone()))).collect()
}

/// Who sees a question that is asked now.
pub fn audience(audience: Audience, is_host: bool) -> &'static str {
    match (audience, is_host) {
        (Audience::Everyone, _) => "Everyone in the room sees this chat.",
        (Audience::AskerAndHost, false) => "Only you and the host see your chat.",
        (Audience::AskerAndHost, true) => "You see every chat, and each member only its own.",
        (Audience::Host, false) => {
            "Only the host sees your questions and their answers. You do not."
        }
        (Audience::Host, true) => "Only you see the chat. Members do not even see their answers.",
    }
}

/// Beside the asker's name.
pub fn audience_tag(audience: Audience) -> Option<&'static str> {
    match audience {
        Audience::Everyone => None,
        Audience::AskerAndHost => Some("asker and host"),
        Audience::Host => Some("host only"),
    }
}
