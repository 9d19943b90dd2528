//! The terminal as the host's page: it shows the model and the pool, and asks about newcomers.

use std::io::IsTerminal;
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender};
use pooled_api::pool::Pool;
use pooled_protocol::frame::{Kind, ToHost, ToMember};
use pooled_protocol::invite::{Invite, InviteSecret};
use pooled_protocol::link::LinkEvent;
use pooled_protocol::pool::DeviceId;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{
    DeviceState, MemberId, MemberView, ModelState, ModelView, Newcomer, RoomView,
};
use serde_json::json;

use super::gigabytes;
use super::keys::{HELP, Key, typed_lines};
use super::pool::{PoolNews, label};
use crate::console::Console;

pub struct HostScreen {
    events: UnboundedReceiver<LinkEvent>,
    frames: UnboundedSender<ToHost>,
    console: Console,
    model: ModelState,
    has_been_ready: bool,
    /// Whether the host has a page, in which a model can be started again.
    has_page: bool,
    lobby: Vec<Newcomer>,
    members: Vec<MemberView>,
    /// As last printed.
    pub invite: Option<Invite>,
    news: PoolNews,
    /// What a typed `y` or `n` answers.
    asked: Option<Question>,
    relay_problem: Option<Problem>,
}

#[derive(Clone, Copy, PartialEq)]
enum Question {
    Admit(MemberId),
    Lend(DeviceId),
}

impl HostScreen {
    pub fn new(
        events: UnboundedReceiver<LinkEvent>,
        frames: UnboundedSender<ToHost>,
        console: Console,
        has_page: bool,
    ) -> Self {
        Self {
            events,
            frames,
            console,
            model: ModelState::Absent,
            has_been_ready: false,
            has_page,
            lobby: Vec::new(),
            members: Vec::new(),
            invite: None,
            news: PoolNews::default(),
            asked: None,
            relay_problem: None,
        }
    }

    /// Waits until the relay has taken the room.
    pub async fn opened(&mut self, patience: Duration) -> Result<(), Problem> {
        let mut last =
            Problem::new(Code::RelayUnreachable, "The relay does not answer: check its address.");
        let mut events = self.events.by_ref().take_until(Box::pin(tokio::time::sleep(patience)));
        while let Some(event) = events.next().await {
            match event {
                LinkEvent::Opened => return Ok(()),
                LinkEvent::Interrupted(problem) | LinkEvent::Ended(problem) => last = problem,
                _ => {}
            }
        }
        Err(last)
    }

    /// Ends with the room: well, if the host has ended it.
    pub async fn run(&mut self) -> Result<(), Problem> {
        let mut lines = typed_lines();
        loop {
            tokio::select! {
                Some(line) = lines.next() => self.on_line(&line),
                event = self.events.next() => {
                    let stopped = || Problem::new(Code::Internal, "The room's thread has crashed: restart.");
                    match event.ok_or_else(stopped)? {
                        LinkEvent::Ended(Problem { code: Code::RoomOver, message }) => {
                            self.console.say(&message);
                            return Ok(());
                        }
                        event => self.on_event(event)?,
                    }
                }
            }
        }
    }

    fn on_event(&mut self, event: LinkEvent) -> Result<(), Problem> {
        match event {
            LinkEvent::Frame(ToMember::Room(view)) => return self.on_view(*view),
            LinkEvent::Frame(ToMember::Refused(problem)) => self.console.problem(&problem),
            LinkEvent::Ended(problem) => return Err(problem),
            LinkEvent::Interrupted(problem) if self.relay_problem.as_ref() != Some(&problem) => {
                self.console.problem(self.relay_problem.insert(problem));
            }
            LinkEvent::Resumed => {
                self.relay_problem = None;
                self.console.resumed();
            }
            _ => {}
        }
        Ok(())
    }

    fn on_view(&mut self, view: RoomView) -> Result<(), Problem> {
        self.news.update(Pool::of(&view), &self.console);
        match &view.model {
            unchanged if *unchanged == self.model => {}
            ModelState::Absent => {}
            ModelState::Preparing { progress, .. } => self.console.progress(*progress),
            ModelState::Short { id, problem } => self.on_short(id, problem),
            ModelState::Ready(model) => self.on_ready(model),
            // It is watched until it returns.
            ModelState::Failed(problem) if problem.code == Code::UpstreamFailed => {
                self.console.problem(problem);
            }
            ModelState::Failed(problem)
                if self.has_been_ready && self.has_page && problem.code != Code::Internal =>
            {
                self.console.problem(problem);
            }
            ModelState::Failed(problem) => return Err(problem.clone()),
        }
        self.model = view.model;
        for Newcomer { name, digits, .. } in
            view.lobby.iter().filter(|new| !self.lobby.contains(new))
        {
            let text = format!("{name} waits to be let in, and sees the digits {digits:06}.");
            self.console.tell(json!({"event": "lobby", "name": name, "digits": digits}), &text);
        }
        (self.lobby, self.members) = (view.lobby, view.members);
        view.invite.into_iter().for_each(|secret| self.on_invite(secret));
        self.ask_next();
        Ok(())
    }

    fn on_invite(&mut self, secret: InviteSecret) {
        let Some(invite) = self.invite.as_mut().filter(|it| it.ticket.secret != secret) else {
            return;
        };
        invite.ticket.secret = secret;
        let link = invite.to_string();
        let text = format!("The old invite is void. The new one:\n  {link}");
        self.console.conclude(json!({"event": "invite", "invite": link}), &text);
        if !invite.is_loopback() {
            self.console.qr_code(&link);
        }
    }

    fn on_short(&self, id: &str, Problem { code, message }: &Problem) {
        let missing = if let Code::PledgesShort { missing } = *code { missing } else { 0 };
        let event = json!({"event": "short", "model": id, "missing": missing, "message": message});
        let text = format!("Waiting for lenders, by `pooled join` or the page. {message}");
        self.console.conclude(event, &text);
    }

    fn on_ready(&mut self, ModelView { id, context, device, notices }: &ModelView) {
        self.has_been_ready = true;
        let event = json!({"event": "loaded", "model": id, "ctx": context, "device": device, "notices": notices});
        let text = [&[format!("{id} is loaded ({device}).")], &notices[..]].concat().join("\n");
        self.console.tell(event, &text);
    }

    /// A question stands until it is settled, so that no answer is taken for another's.
    fn ask_next(&mut self) {
        let pool = &self.news.pool;
        let newcomers = self.lobby.iter().map(|Newcomer { id, name, kind, digits, pledge }| {
            let what = if *kind == Kind::Bridge { "the API bridge " } else { "" };
            let lends = pledge.map(|bytes| format!(", with {} to lend", gigabytes(bytes)));
            let text = format!("Let {what}{name} ({digits:06}) in{}?", lends.unwrap_or_default());
            (Question::Admit(*id), text, "--open-door")
        });
        let offers = pool.lenders().filter(|it| it.state == DeviceState::Asking).map(|it| {
            (Question::Lend(it.id), format!("Let {} lend?", label(pool, it)), "--open-lending")
        });
        let open: Vec<_> = newcomers.chain(offers).collect();
        if open.iter().any(|(question, ..)| Some(*question) == self.asked) {
            return;
        }
        self.asked = open.first().map(|(question, ..)| *question);
        let Some((_, text, flag)) = open.first() else { return };
        if std::io::stdin().is_terminal() {
            self.console.alert(&format!("{text} Type y or n, then Enter."));
        } else {
            let page = if self.has_page { "the host's page or " } else { "" };
            self.console.say(&format!("With no terminal to ask in, use {page}{flag}."));
        }
    }

    fn on_line(&mut self, line: &str) {
        let pool = &self.news.pool;
        let frame = match (Key::read(line), self.asked) {
            (Some(Key::Answer { allow }), Some(Question::Admit(member))) => {
                ToHost::Admit { member, allow }
            }
            (Some(Key::Answer { allow }), Some(Question::Lend(device))) => {
                ToHost::Approve { device, allow }
            }
            (Some(Key::Judge { device, allow }), _) => {
                if !pool.lenders().any(|lender| lender.id == device) {
                    return self.console.alert(&format!("There is no lender #{}.", device.0));
                }
                ToHost::Approve { device, allow }
            }
            (Some(Key::Deal(split)), _) => {
                self.console
                    .say("The layers move after the running turn, if that gives another deal.");
                ToHost::Deal(split.or(pool.view.split).unwrap_or_default())
            }
            (Some(Key::Kick(name)), _) => match self.members.iter().find(|it| it.name == name) {
                Some(member) => ToHost::Kick(member.id),
                None => {
                    let names = Vec::from_iter(self.members.iter().map(|it| &*it.name)).join(", ");
                    return self
                        .console
                        .alert(&format!("Nobody has that name. Here are: {names}."));
                }
            },
            (Some(Key::Rotate), _) => ToHost::Rotate,
            _ if line.trim().is_empty() => return,
            _ => return self.console.alert(HELP),
        };
        _ = self.frames.unbounded_send(frame);
    }
}
