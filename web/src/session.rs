//! Where this page stands with its room, apart from the chat.

use pooled_protocol::Millis;
use pooled_protocol::frame::ToMember;
use pooled_protocol::link::LinkEvent;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{MemberId, MemberView, Role, RoomView, TurnId, TurnState, TurnView};

/// How long a host that has gone is taken to be reloading.
const HOST_RETURNS_WITHIN: Millis = 60_000;

#[derive(Default)]
pub struct Session {
    pub standing: Standing,
    pub trouble: Option<Trouble>,
    /// `None` until the room has described itself.
    pub room: Option<RoomView>,
    /// Why the room refused the last intent, until dismissed.
    pub refusal: Option<Problem>,
    host: HostIs,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum HostIs {
    #[default]
    There,
    AwaitedUntil(Millis),
    Gone,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Outside,
    Lobby {
        digits: u32,
    },
    Admitted {
        you: MemberId,
        role: Role,
    },
    /// Admitted once. The chat stays on screen to be read.
    CutOff,
}

/// What is wrong with the link.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Trouble {
    pub problem: Problem,
    pub retrying: bool,
}

impl Session {
    pub fn hear(&mut self, now: Millis, event: LinkEvent) {
        match event {
            LinkEvent::Opened | LinkEvent::Resumed => {
                (self.trouble, self.host) = (None, HostIs::There)
            }
            LinkEvent::Interrupted(problem) => {
                self.blame(Trouble { problem, retrying: true });
            }
            LinkEvent::Lost(problem) => self.lose(Trouble { problem, retrying: true }),
            LinkEvent::Ended(problem) | LinkEvent::Frame(ToMember::Dismissed(problem)) => {
                self.lose(Trouble { problem, retrying: false });
            }
            LinkEvent::Frame(ToMember::Lobby { digits }) => {
                self.standing = Standing::Lobby { digits };
            }
            LinkEvent::Frame(ToMember::Admitted { you, role }) => {
                self.standing = Standing::Admitted { you, role };
            }
            LinkEvent::Frame(ToMember::Room(room)) => self.room = Some(*room),
            LinkEvent::Frame(ToMember::Refused(problem)) => self.refusal = Some(problem),
            LinkEvent::Frame(_) => {}
        }
        if self.host == HostIs::There && self.misses_host() {
            self.host = HostIs::AwaitedUntil(now + HOST_RETURNS_WITHIN);
        }
        self.tick(now);
    }

    /// Owed while it [awaits the host](Self::awaits_host).
    pub fn tick(&mut self, now: Millis) {
        if matches!(self.host, HostIs::AwaitedUntil(deadline) if now >= deadline) {
            self.host = HostIs::Gone;
        }
        if self.host == HostIs::Gone && self.misses_host() {
            let message = "The room is over: its host has gone. Keep this tab open, and you \
                           rejoin if the host reopens it.";
            self.trouble =
                Some(Trouble { problem: Problem::new(Code::RoomOver, message), retrying: true });
        }
    }

    /// Whether the trouble is probably a reload of the host's tab, and so no problem yet.
    pub fn awaits_host(&self) -> bool {
        matches!(self.host, HostIs::AwaitedUntil(_)) && self.misses_host()
    }

    /// The chat's turn that runs for this member.
    pub fn own_answer(&self) -> Option<TurnId> {
        let mut running = self
            .room
            .iter()
            .flat_map(|room| &room.turns)
            .filter(|turn| turn.state != TurnState::Waiting);
        running
            .find(|turn| turn.client.is_none() && Some(turn.asker) == self.you())
            .map(|turn| turn.id)
    }

    pub fn you(&self) -> Option<MemberId> {
        match self.standing {
            Standing::Admitted { you, .. } => Some(you),
            _ => None,
        }
    }

    pub fn is_host(&self) -> bool {
        matches!(self.standing, Standing::Admitted { role: Role::Host, .. })
    }

    /// Whether to offer a Stop button. The room judges the frame all the same.
    pub fn may_stop(&self, turn: &TurnView) -> bool {
        self.is_host() || self.you() == Some(turn.asker)
    }

    pub fn name_of(&self, id: MemberId) -> Option<&str> {
        Some(&self.member(id)?.name)
    }

    pub fn is_bridge(&self, id: MemberId) -> bool {
        self.member(id).is_some_and(|member| member.role == Role::Bridge)
    }

    fn member(&self, id: MemberId) -> Option<&MemberView> {
        self.room.as_ref()?.members.iter().find(|member| member.id == id)
    }

    fn misses_host(&self) -> bool {
        let was_in = matches!(self.standing, Standing::Admitted { .. } | Standing::CutOff);
        let is_hosts = |code| matches!(code, Code::NoRoom | Code::RoomOver | Code::LinkBroken);
        was_in && self.trouble.as_ref().is_some_and(|it| it.retrying && is_hosts(it.problem.code))
    }

    /// A host that quits may take its relay along, and a lost relay makes the host seem gone. Of
    /// those two, the first is the cause.
    fn blame(&mut self, trouble: Trouble) {
        let codes = self.trouble.as_ref().map(|first| (first.problem.code, trouble.problem.code));
        match codes {
            Some(
                (Code::RoomOver, Code::RelayUnreachable) | (Code::RelayUnreachable, Code::RoomOver),
            ) if trouble.retrying => {}
            _ => self.trouble = Some(trouble),
        }
    }

    fn lose(&mut self, trouble: Trouble) {
        self.blame(trouble);
        self.room = None;
        self.standing = match self.standing {
            Standing::Outside | Standing::Lobby { .. } => Standing::Outside,
            Standing::Admitted { .. } | Standing::CutOff => Standing::CutOff,
        };
    }
}
