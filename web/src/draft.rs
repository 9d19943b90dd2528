//! The question being typed. One that the room does not take comes back to it.

use pooled_protocol::event::Event;
use pooled_protocol::frame::{RequestId, ToHost};
use pooled_protocol::limits::MAX_QUESTION_CHARS;
use pooled_protocol::problem::{Code, Problem};

use crate::wording::count;

#[derive(Default)]
pub struct Draft {
    pub text: String,
    /// Why the last question was not taken.
    pub refusal: Option<Problem>,
    /// Sent, and neither accepted nor refused yet.
    unconfirmed: Vec<(RequestId, String)>,
    last_id: RequestId,
}

impl Draft {
    /// Empties the draft into a frame, if there is something to send.
    pub fn submit(&mut self) -> Option<ToHost> {
        // Spaces that open the first line may be the indentation of pasted code.
        let question = self.text.trim_end().trim_start_matches(['\r', '\n']).to_owned();
        if question.is_empty() {
            return None;
        }
        // The room would refuse it too, but a frame can also be too large to reach the room.
        self.refusal = (question.chars().count() > MAX_QUESTION_CHARS).then(too_long);
        if self.refusal.is_some() {
            return None;
        }
        self.text.clear();
        self.last_id += 1;
        self.unconfirmed.push((self.last_id, question.clone()));
        Some(ToHost::Chat { id: self.last_id, question })
    }

    pub fn hear_reply(&mut self, id: RequestId, event: Event) {
        let place = self.unconfirmed.iter().position(|(sent, _)| *sent == id);
        let question = place.map(|place| self.unconfirmed.remove(place).1);
        match event {
            // Whoever stops a turn needs no telling.
            Event::Failed(Problem { code: Code::Stopped, .. }) if question.is_none() => {}
            Event::Failed(problem) => {
                self.refusal = Some(problem);
                question.into_iter().for_each(|question| self.restore(question));
            }
            _ => {}
        }
    }

    /// The link is over, so no reply will come.
    pub fn recall(&mut self) {
        while let Some((_, question)) = self.unconfirmed.pop() {
            self.restore(question);
        }
    }

    /// Puts `question` before whatever has been typed since.
    fn restore(&mut self, question: String) {
        self.text = match self.text.trim() {
            "" => question,
            _ => format!("{question}\n\n{}", self.text),
        };
    }
}

fn too_long() -> Problem {
    let most = count(MAX_QUESTION_CHARS as u32, "character");
    Problem::new(Code::BadRequest, format!("A question can have at most {most}: shorten it."))
}
