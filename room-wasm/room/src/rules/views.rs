//! What each member is shown. What it may not see is not sent.

use pooled_protocol::event::Event;
use pooled_protocol::frame::ToMember;
use pooled_protocol::problem::Problem;
use pooled_protocol::settings::Style;
use pooled_protocol::view::*;

use super::Room;
use super::queue::{Turn, Work};
use super::roster::Member;

impl Room {
    pub(super) fn publish(&mut self) {
        self.tell_places();
        let common = self.common_view();
        let views = self.roster.admitted_links().map(|(link, it)| (link, self.view(&common, it)));
        for (link, view) in Vec::from_iter(views) {
            self.send(link, ToMember::Room(Box::new(view)));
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

    /// What even a bridge is shown.
    fn common_view(&self) -> RoomView {
        let model = match &self.model.state {
            ModelState::Failed(problem) => {
                let message = "The host could not run the model: the host's screen says why.";
                ModelState::Failed(Problem::new(problem.code, message))
            }
            state => state.clone(),
        };
        let mut settings = self.settings.clone();
        if let Style::Typed(prompt) = &mut settings.style {
            prompt.clear();
        }
        RoomView {
            model,
            open_door: self.open_door,
            pool: self.pool_view(),
            settings,
            upstream: self.model.upstream,
            ..RoomView::default()
        }
    }

    fn view(&self, common: &RoomView, viewer: &Member) -> RoomView {
        let is_person = viewer.role != Some(Role::Bridge);
        let members = self.roster.members().iter().filter_map(|member| {
            let showcase = member.showcase.as_ref().filter(|_| is_person);
            Some(MemberView {
                id: member.id,
                name: member.name.clone(),
                role: member.role?,
                requests: member.requests,
                showcase: showcase.map(|(_, showcase)| showcase.clone()),
            })
        });
        let turns = self.queue.turns().map(|(turn, state)| self.turn_view(turn, state, viewer));
        let view = RoomView {
            members: members.collect(),
            turns: turns.collect(),
            invite: Some(viewer.secret).filter(|&secret| secret == self.invite_secret),
            cards: if is_person { self.cards.clone() } else { Vec::new() },
            ..common.clone()
        };
        if viewer.role == Some(Role::Host) { self.for_host(view) } else { view }
    }

    fn for_host(&self, view: RoomView) -> RoomView {
        let lobby = self.roster.lobby().map(|member| Newcomer {
            id: member.id,
            name: member.name.clone(),
            kind: member.kind,
            digits: member.digits(),
            pledge: member.pledge,
        });
        RoomView {
            model: self.model.state.clone(),
            lobby: lobby.collect(),
            settings: self.settings.clone(),
            invite: Some(self.invite_secret),
            ..view
        }
    }

    fn turn_view(&self, turn: &Turn, state: TurnState, viewer: &Member) -> TurnView {
        let (client, may_read) = match &turn.work {
            Work::Chat { audience, .. } => {
                (None, viewer.id == turn.asker || self.may_read(viewer, turn.asker, *audience))
            }
            Work::Request { client, is_api, .. } => {
                (Some(client.clone()), *is_api && self.may_read_api(viewer))
            }
        };
        let excerpt = may_read.then(|| turn.excerpt.clone());
        TurnView { id: turn.id, asker: turn.asker, client, excerpt, state }
    }
}
