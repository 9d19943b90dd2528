//! Coming and going: the invite's secret, the lobby and the host's word.

use pooled_protocol::frame::{Introduction, ToMember};
use pooled_protocol::invite::{InviteSecret, PublicKey, invite_invalid};
use pooled_protocol::limits::{LOBBY_PLACES, MAX_LINKS};
use pooled_protocol::link::{HostCommand, LinkId};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{MemberId, Role};

use super::{Action, Room};

impl Room {
    pub(super) fn on_join(
        &mut self,
        link: LinkId,
        key: PublicKey,
        secret: InviteSecret,
        introduction: &Introduction,
    ) {
        if let Some(problem) = self.objection(&key, secret) {
            return self.dismiss(link, problem);
        }
        let member = self.roster.add(link, key, introduction);
        let (id, digits) = (member.id, member.digits());
        match member.role {
            Some(role) => self.welcome(link, id, role),
            None if self.open_door => self.judge(id, true),
            None => self.send(link, ToMember::Lobby { digits }),
        }
        self.changed = true;
    }

    pub(super) fn on_leave(&mut self, link: LinkId) {
        self.on_lender_left(link);
        let gone = self.roster.remove(link).map(|member| member.id);
        // A chat answer goes to everyone, so another tab of its asker still wants it.
        self.withdraw(|turn| Some(turn.asker) == gone || (turn.link == link && !turn.is_chat()));
        self.changed |= gone.is_some();
    }

    pub(super) fn judge(&mut self, id: MemberId, allow: bool) {
        if !allow {
            let newcomer = self.roster.lobby().find(|member| member.id == id);
            for link in newcomer.map(|member| member.links.clone()).unwrap_or_default() {
                let message = "The host did not let you in: ask the host.";
                self.dismiss(link, Problem::new(Code::Denied, message));
            }
        } else if let Some((role, links)) = self.roster.admit(id) {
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

    fn objection(&self, key: &PublicKey, secret: InviteSecret) -> Option<Problem> {
        let links: usize = self.roster.members().iter().map(|member| member.links.len()).sum();
        let in_lobby: usize = self.roster.lobby().map(|member| member.links.len()).sum();
        if secret != self.invite_secret {
            Some(invite_invalid())
        } else if links >= MAX_LINKS {
            let message = format!("This room has all its {MAX_LINKS} places taken: try later.");
            Some(Problem::new(Code::RoomFull, message))
        } else if in_lobby >= LOBBY_PLACES && !self.roster.knows(key) {
            let message = format!("{LOBBY_PLACES} others wait to be let in: try again later.");
            Some(Problem::new(Code::LobbyFull, message))
        } else {
            None
        }
    }

    fn welcome(&mut self, link: LinkId, you: MemberId, role: Role) {
        self.send(link, ToMember::Admitted { you, role });
        if role != Role::Bridge {
            self.chat
                .replay()
                .into_iter()
                .for_each(|update| self.send(link, ToMember::Chat(update)));
        }
    }

    fn dismiss(&mut self, link: LinkId, problem: Problem) {
        self.actions.push(Action::Link(HostCommand::Dismiss(link, problem)));
        self.on_leave(link);
    }
}
