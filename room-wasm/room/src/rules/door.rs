//! Coming and going: the invite's secret, the lobby and the host's word.

use pooled_protocol::frame::{Introduction, Kind, ToMember};
use pooled_protocol::invite::{InviteSecret, PublicKey, invite_invalid};
use pooled_protocol::limits::{LOBBY_PLACES, MAX_LINKS};
use pooled_protocol::link::{HostCommand, LinkId};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{MemberId, Role};

use super::queue::Turn;
use super::roster::{Member, role_of};
use super::turns::withdrawn;
use super::{Action, Room, forbidden};

impl Room {
    pub(super) fn on_join(
        &mut self,
        link: LinkId,
        key: PublicKey,
        secret: InviteSecret,
        introduction: &Introduction,
    ) {
        if let Some(problem) = self.objection(&key, secret, introduction.kind) {
            return self.dismiss(link, problem);
        }
        let member = self.roster.add(link, (key, secret), introduction);
        let (id, digits) = (member.id, member.digits());
        match member.role {
            Some(role) => self.welcome(link, id, role),
            None if self.open_door => self.judge(id, true),
            None => self.send(link, ToMember::Lobby { digits }),
        }
        self.changed = true;
    }

    pub(super) fn on_leave(&mut self, link: LinkId) {
        if self.roster.on_link(link).is_none() {
            return;
        }
        self.on_lender_left(link);
        self.set_showcase(link, None);
        let gone = self.roster.remove(link).map(|member| member.id);
        // A chat answer goes to each tab of its asker, so another one still wants it.
        let is_unwanted =
            |turn: &Turn| Some(turn.asker) == gone || (turn.link == link && !turn.is_chat());
        self.end_turns(is_unwanted, &withdrawn());
        self.end_counts(|uncounted| uncounted.link == link, &withdrawn());
    }

    pub(super) fn judge(&mut self, id: MemberId, allow: bool) {
        if !allow {
            let denied = Problem::new(Code::Denied, "The host did not let you in: ask the host.");
            self.dismiss_all(|member| member.id == id && member.role.is_none(), &denied);
        } else if let Some((role, links)) = self.roster.admit(id, self.latecomers_start()) {
            links.into_iter().for_each(|link| self.welcome(link, id, role));
            self.changed = true;
        }
    }

    pub(super) fn set_open_door(&mut self, open: bool) {
        self.open_door = open;
        self.changed = true;
        let let_in: Vec<_> = self.roster.lobby().filter(|_| open).map(|member| member.id).collect();
        let_in.into_iter().for_each(|id| self.judge(id, true));
    }

    pub(super) fn kick(&mut self, id: MemberId) -> Result<(), Problem> {
        if !self.roster.bar(id) {
            return Err(forbidden(
                "Only a guest can be removed. To shut out the room's own bridge, \
                 turn API clients off.",
            ));
        }
        let stopped = Problem::new(Code::Stopped, "The host removed the asker from the room.");
        self.end_turns(|turn| turn.asker == id, &stopped);
        self.dismiss_all(|member| member.id == id, &kicked());
        self.cards.retain(|card| card.from != id);
        // A new key costs nothing, and an open door would let it in.
        if self.open_door {
            self.rotate();
        }
        self.changed = true;
        Ok(())
    }

    pub(super) fn rotate(&mut self) {
        self.invite_secret = InviteSecret::generate();
        self.dismiss_all(|member| member.role.is_none(), &invite_invalid());
        self.changed = true;
    }

    /// The bridge inside `pooled up` could not be brought back, so it stays and is refused.
    pub(super) fn turn_bridges_away(&mut self) {
        self.end_turns(Turn::is_api, &api_off());
        self.end_counts(|uncounted| uncounted.asker == MemberId::OWN_BRIDGE, &api_off());
        let is_bridge =
            |member: &Member| member.role.unwrap_or(role_of(member.kind)) == Role::Bridge;
        self.dismiss_all(
            |member| is_bridge(member) && member.id != MemberId::OWN_BRIDGE,
            &api_off(),
        );
    }

    pub(super) fn end_room(&mut self) {
        let over = Problem::new(Code::RoomOver, "The host has ended the room.");
        self.end_turns(|_| true, &over);
        // `pooled up` outlives a room in a tab, and its bridge waits for the next.
        self.dismiss_all(|member| member.id != MemberId::OWN_BRIDGE, &over);
    }

    fn objection(&self, key: &PublicKey, secret: InviteSecret, kind: Kind) -> Option<Problem> {
        let links: usize = self.roster.members().iter().map(|member| member.links.len()).sum();
        let in_lobby: usize = self.roster.lobby().map(|member| member.links.len()).sum();
        let known = self.roster.admission(key);
        let is_outside_bridge = known.map_or(kind == Kind::Bridge, |known| {
            known.role == Role::Bridge && known.member != MemberId::OWN_BRIDGE
        });
        if self.roster.barred.contains(key) {
            Some(kicked())
        } else if known.is_none() && secret != self.invite_secret {
            Some(invite_invalid())
        } else if is_outside_bridge && !self.settings.api_clients {
            Some(api_off())
        } else if links >= MAX_LINKS {
            let message = format!("This room has all its {MAX_LINKS} places taken: try later.");
            Some(Problem::new(Code::RoomFull, message))
        } else if in_lobby >= LOBBY_PLACES && known.is_none() {
            let message = format!("{LOBBY_PLACES} others wait to be let in: try again later.");
            Some(Problem::new(Code::LobbyFull, message))
        } else {
            None
        }
    }

    fn welcome(&mut self, link: LinkId, you: MemberId, role: Role) {
        self.send(link, ToMember::Admitted { you, role });
        self.replay_chat(link);
    }

    fn dismiss_all(&mut self, chosen: impl Fn(&Member) -> bool, problem: &Problem) {
        let members = self.roster.members().iter().filter(|member| chosen(member));
        for link in Vec::from_iter(members.flat_map(|member| member.links.clone())) {
            self.dismiss(link, problem.clone());
        }
    }

    fn dismiss(&mut self, link: LinkId, problem: Problem) {
        self.actions.push(Action::Link(HostCommand::Dismiss(link, problem)));
        self.on_leave(link);
    }
}

pub fn api_off() -> Problem {
    Problem::new(Code::ApiOff, "The host has turned API clients off: ask the host to allow them.")
}

fn kicked() -> Problem {
    Problem::new(Code::Kicked, "The host has removed this device from the room: ask the host.")
}
