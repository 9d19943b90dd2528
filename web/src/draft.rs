//! The question being typed. One that never gets its turn comes back to it.

use pooled_protocol::chat::{ExchangeId, Wish};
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
    editing: Option<Editing>,
    /// Sent, and not in the chat yet.
    unanswered: Vec<(RequestId, Wish)>,
    last_id: RequestId,
    /// Cancels that the room has not confirmed.
    cancels: usize,
}

struct Editing {
    exchange: ExchangeId,
    /// What was being typed before, which returns afterwards.
    put_aside: String,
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
        if question.chars().count() > MAX_QUESTION_CHARS {
            self.refusal = Some(too_long());
            return None;
        }
        let wish = match &self.editing {
            Some(editing) => Wish::Edit(editing.exchange, question),
            None => Wish::Ask(question),
        };
        self.text.clear();
        self.end_edit();
        Some(self.wish(wish))
    }

    pub fn wish(&mut self, wish: Wish) -> ToHost {
        self.refusal = None;
        self.last_id += 1;
        self.unanswered.push((self.last_id, wish.clone()));
        ToHost::Chat { id: self.last_id, wish }
    }

    /// Whether this exchange is being edited, or waits to be taken up again.
    pub fn is_reopening(&self, id: ExchangeId) -> bool {
        self.editing.as_ref().is_some_and(|editing| editing.exchange == id)
            || self.unanswered.iter().any(|(_, wish)| wish.exchange() == Some(id))
    }

    pub fn is_editing(&self) -> bool {
        self.editing.is_some()
    }

    pub fn edit(&mut self, exchange: ExchangeId, question: &str) {
        let typed = std::mem::replace(&mut self.text, question.into());
        let earlier = self.editing.take().map(|editing| editing.put_aside).unwrap_or_default();
        self.editing = Some(Editing { exchange, put_aside: joined([&*typed, &*earlier].into()) });
    }

    pub fn end_edit(&mut self) {
        if let Some(editing) = self.editing.take() {
            self.text = editing.put_aside;
        }
    }

    /// All that has been typed and is not in the chat, to outlive a reload.
    pub fn unsaid(&self) -> String {
        let mut texts: Vec<_> = self.unanswered.iter().filter_map(|it| it.1.question()).collect();
        texts.push(&self.text);
        texts.extend(self.editing.as_ref().map(|editing| editing.put_aside.as_str()));
        joined(texts)
    }

    /// The asker is taking back a waiting question, and so needs no word of it.
    pub fn cancel(&mut self) {
        self.cancels += 1;
    }

    pub fn hear_reply(&mut self, id: RequestId, event: Event) {
        match event {
            Event::Started => {
                self.take(id);
                // A cancel that came too late ends the answer instead, and gets no reply.
                self.cancels = 0;
            }
            Event::Failed(problem) => {
                let wish = self.take(id);
                let question = wish.as_ref().and_then(Wish::question);
                self.restore(question.into_iter().collect());
                if problem.code != Code::Stopped {
                    self.refusal = Some(problem);
                } else if let Some(fewer) = self.cancels.checked_sub(1) {
                    self.cancels = fewer;
                } else if question.is_some() {
                    self.refusal = Some(Problem::new(Code::Stopped, UNQUEUED));
                }
            }
            _ => {}
        }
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
        let unanswered = std::mem::take(&mut self.unanswered);
        self.restore(unanswered.iter().filter_map(|(_, wish)| wish.question()).collect());
    }

    fn take(&mut self, id: RequestId) -> Option<Wish> {
        let place = self.unanswered.iter().position(|(sent, _)| *sent == id)?;
        Some(self.unanswered.remove(place).1)
    }

    /// Puts `questions` before whatever has been typed since, but never into an edit.
    fn restore(&mut self, questions: Vec<&str>) {
        let text = self.editing.as_mut().map_or(&mut self.text, |editing| &mut editing.put_aside);
        *text = joined([questions, vec![text]].concat());
    }
}

fn joined(mut texts: Vec<&str>) -> String {
    texts.retain(|text| !text.trim().is_empty());
    texts.join("\n\n")
}

fn too_long() -> Problem {
    let most = count(MAX_QUESTION_CHARS as u32, "character");
    Problem::new(Code::BadRequest, format!("A question can have at most {most}: shorten it."))
}
