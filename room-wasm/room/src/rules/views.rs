//! What each role is shown. What a member may not see is not sent.

use pooled_protocol::event::Event;
use pooled_protocol::frame::ToMember;
use pooled_protocol::problem::Problem;
use pooled_protocol::view::*;

use super::Room;
use super::queue::{Turn, Work};

/// Enough of a chat question to know it in the queue.
const QUESTION_EXCERPT_CHARS: usize = 200;

impl Room {
    pub(super) fn publish(&mut self) {
        self.tell_places();
        for (link, role) in self.roster.admitted_links() {
            self.send(link, ToMember::Room(Box::new(self.view(role))));
        }
    }

    fn tell_places(&mut self) {
        let mut news = Vec::new();
        for (turn, ahead) in self.queue.waiting.iter_mut().zip(1..) {
            if !turn.is_chat() && turn.told_ahead.replace(ahead) != Some(ahead) {
                news.push((turn.link, turn.request, Event::Queued { ahead }));
            }
        }
        news.into_iter().for_each(|(link, id, event)| self.reply(link, id, event));
    }

    fn view(&self, viewer: Role) -> RoomView {
        let members = self.roster.members().iter().filter_map(|member| {
            Some(MemberView { id: member.id, name: member.name.clone(), role: member.role? })
        });
        let lobby = self.roster.lobby().filter(|_| viewer == Role::Host).map(|member| Newcomer {
            id: member.id,
            name: member.name.clone(),
            kind: member.kind,
            digits: member.digits(),
        });
        let turns = self.queue.turns().map(|(turn, state)| turn_view(turn, state, viewer));
        let model = match &self.model.state {
            ModelState::Failed(problem) if viewer != Role::Host => {
                let message = "The host could not run the model: the host's screen says why.";
                ModelState::Failed(Problem::new(problem.code, message))
            }
            state => state.clone(),
        };
        RoomView {
            pool: self.pool_view(),
            model,
            members: members.collect(),
            turns: turns.collect(),
            lobby: lobby.collect(),
            open_door: self.open_door,
        }
    }
}

fn turn_view(turn: &Turn, state: TurnState, viewer: Role) -> TurnView {
    let (client, excerpt) = match &turn.work {
        Work::Chat { question } => {
            let start = || question.chars().take(QUESTION_EXCERPT_CHARS).collect();
            (None, (viewer != Role::Bridge).then(start))
        }
        Work::Api { client, excerpt, .. } => {
            (Some(client.clone()), (viewer == Role::Host).then(|| excerpt.clone()))
        }
    };
    TurnView { id: turn.id, asker: turn.asker, client, excerpt, state }
}
