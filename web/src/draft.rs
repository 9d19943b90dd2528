//! The question being typed. One that never gets its turn comes back to it.

use pooled_protocol::chat::Wish;
use pooled_protocol::event::Event;
use pooled_protocol::frame::{RequestId, ToHost};
use pooled_protocol::limits::{MAX_QUESTION_CHARS, MAX_WAITING, MAX_WAITING_PER_MEMBER};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{MemberId, ModelState, RoomView, TurnState};

use crate::wording::count;

const UNQUEUED: &str = "Your question was taken out of the queue, and is back here to send again.";

#[derive(Default)]
pub struct Draft {
    pub text: String,
    /// Why the last question was not taken.
    pub refusal: Option<Problem>,
    /// Sent, and not in the chat yet.
    unanswered: Vec<(RequestId, String)>,
    last_id: RequestId,
    /// Cancels that the room has not confirmed.
    cancels: usize,
}

impl Draft {
    pub fn new(text: String) -> Self {
        Self { text, ..Self::default() }
    }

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
        self.unanswered.push((self.last_id, question.clone()));
        Some(ToHost::Chat { id: self.last_id, wish: Wish::Ask(question) })
    }

    /// The asker is taking back a waiting question, and so needs neither it nor a word of it.
    pub fn cancel(&mut self) {
        self.cancels += 1;
    }

    pub fn hear_reply(&mut self, id: RequestId, event: Event) {
        let Event::Failed(problem) = event else { return };
        let place = self.unanswered.iter().position(|(sent, _)| *sent == id);
        let question = place.map(|place| self.unanswered.remove(place).1);
        self.refusal = Some(match problem.code {
            Code::Stopped if self.cancels > 0 => {
                self.cancels -= 1;
                return;
            }
            Code::Stopped => Problem::new(Code::Stopped, UNQUEUED),
            _ => problem,
        });
        question.into_iter().for_each(|question| self.restore(question));
    }

    /// A question of this member has got its turn, and is in the chat from now on.
    pub fn hear_begun(&mut self, question: &str) {
        let place = self.unanswered.iter().position(|(_, sent)| sent == question);
        if let Some(place) = place {
            self.unanswered.remove(place);
        }
        // A cancel that came too late ends the answer instead, and gets no reply.
        self.cancels = 0;
    }

    /// Drops a refusal whose cause has passed.
    pub fn hear_room(&mut self, room: &RoomView, you: MemberId) {
        let waiting = || room.turns.iter().filter(|turn| turn.state == TurnState::Waiting);
        self.refusal.take_if(|refusal| match refusal.code {
            Code::NotReady => matches!(room.model, ModelState::Ready(_)),
            Code::QueueFull => waiting().count() < MAX_WAITING,
            Code::MemberLimit => {
                waiting().filter(|turn| turn.asker == you).count() < MAX_WAITING_PER_MEMBER
            }
            _ => false,
        });
    }

    /// The link is over, so no reply will come.
    pub fn recall(&mut self) {
        self.cancels = 0;
        while let Some((_, question)) = self.unanswered.pop() {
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
