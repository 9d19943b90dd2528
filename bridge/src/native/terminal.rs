//! The terminal as the host's page: it shows the model's progress and asks about newcomers.

use std::io::IsTerminal;
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use pooled_protocol::frame::{Kind, ToHost, ToMember};
use pooled_protocol::link::LinkEvent;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{MemberId, ModelState, ModelView, Newcomer, RoomView};
use serde_json::json;

use crate::console::Console;

pub struct Terminal {
    events: UnboundedReceiver<LinkEvent>,
    frames: UnboundedSender<ToHost>,
    console: Console,
    model: ModelState,
    has_been_ready: bool,
    /// Whether the host has a page, in which a model can be started again.
    has_page: bool,
    lobby: Vec<Newcomer>,
    /// The newcomer that the next typed line is about.
    asked: Option<MemberId>,
    relay_problem: Option<Problem>,
}

impl Terminal {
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

    /// Ends only with what ends the room.
    pub async fn run(&mut self) -> Problem {
        let mut lines = typed_lines();
        loop {
            tokio::select! {
                Some(line) = lines.next() => self.on_line(&line),
                event = self.events.next() => {
                    let stopped = || Problem::new(Code::Internal, "The room's thread has crashed: restart.");
                    if let Err(problem) = event.ok_or_else(stopped).and_then(|e| self.on_event(e)) {
                        return problem;
                    }
                }
            }
        }
    }

    fn on_event(&mut self, event: LinkEvent) -> Result<(), Problem> {
        match event {
            LinkEvent::Frame(ToMember::Room(view)) => return self.on_view(*view),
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
        match &view.model {
            unchanged if *unchanged == self.model => {}
            ModelState::Absent => {}
            ModelState::Preparing { progress, .. } => self.console.progress(*progress),
            ModelState::Short { problem, .. } => self.console.problem(problem),
            ModelState::Ready(model) => self.on_ready(model),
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
        self.lobby = view.lobby;
        self.ask_about_first();
        Ok(())
    }

    fn on_ready(&mut self, ModelView { id, context, device, notices }: &ModelView) {
        self.has_been_ready = true;
        let event = json!({"event": "loaded", "model": id, "ctx": context, "device": device, "notices": notices});
        let text = [&[format!("{id} is loaded ({device}).")], &notices[..]].concat().join("\n");
        self.console.tell(event, &text);
    }

    fn ask_about_first(&mut self) {
        let first = self.lobby.first();
        let is_new = first.map(|newcomer| newcomer.id) != self.asked;
        self.asked = first.map(|newcomer| newcomer.id);
        let Some(Newcomer { name, kind, digits, .. }) = first.filter(|_| is_new) else { return };
        if std::io::stdin().is_terminal() {
            let what = if *kind == Kind::Bridge { "the API bridge " } else { "" };
            self.console
                .alert(&format!("Let {what}{name} ({digits:06}) in? Type y or n, then Enter."));
        } else {
            self.console.say("With no terminal to ask in, use the host's page or --open-door.");
        }
    }

    fn on_line(&mut self, line: &str) {
        let allow = match line.trim().to_lowercase().as_str() {
            "y" | "yes" => true,
            "n" | "no" => false,
            _ => return,
        };
        if let Some(member) = self.asked {
            _ = self.frames.unbounded_send(ToHost::Admit { member, allow });
        }
    }
}

fn typed_lines() -> UnboundedReceiver<String> {
    let (typed, lines) = unbounded();
    if std::io::stdin().is_terminal() {
        // Not tokio's stdin, whose pending read would keep the process from ending.
        std::thread::spawn(move || {
            // A background job that reads would be stopped. So its reads fail, until it is in front.
            #[cfg(unix)]
            // SAFETY: ignoring a signal installs no handler.
            unsafe {
                libc::signal(libc::SIGTTIN, libc::SIG_IGN)
            };
            for line in std::io::stdin().lines() {
                match line {
                    Ok(line) => _ = typed.unbounded_send(line),
                    Err(_) => std::thread::sleep(Duration::from_millis(200)),
                }
            }
        });
    }
    lines
}
