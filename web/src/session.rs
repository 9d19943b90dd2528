//! Where this page stands with its room, apart from the chat.

use pooled_protocol::frame::ToMember;
use pooled_protocol::link::LinkEvent;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{MemberId, Role, RoomView, TurnView};

#[derive(Default)]
pub struct Session {
    pub standing: Standing,
    pub trouble: Option<Trouble>,
    /// `None` until the room has described itself.
    pub room: Option<RoomView>,
    /// Why the room refused the last intent, until dismissed.
    pub refusal: Option<Problem>,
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
    pub fn hear(&mut self, event: LinkEvent) {
        match event {
            LinkEvent::Opened | LinkEvent::Resumed => self.trouble = None,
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
        let member = self.room.as_ref()?.members.iter().find(|member| member.id == id)?;
        Some(&member.name)
    }

    /// A host that quits may take its relay along, and a lost relay makes the host seem gone. Of
    /// those two, the first is the cause.
    fn blame(&mut self, trouble: Trouble) {
        let codes = self.trouble.as_ref().map(|first| (first.problem.code, trouble.problem.code));
        match codes {
            Some(
                (Code::RoomOver, Code::RelayUnreachable) | (Code::RelayUnreachable, Code::RoomOver),
            ) => {}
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
