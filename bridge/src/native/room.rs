//! A room hosted in this process: its rules on one thread and its model on another.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::future::{BoxFuture, join};
use futures::{StreamExt, stream};
use pooled_protocol::direct::DirectOptions;
use pooled_protocol::frame::ToHost;
use pooled_protocol::invite::Invite;
use pooled_protocol::options::ModelOptions;
use pooled_protocol::problem::{Code, Problem};
use pooled_room::loading::Machine;
use pooled_room::runner::{self, Report};
use pooled_room::{Channel, Hosting};
use pooled_upstream::Upstream;

use super::{TokioNetwork, direct_channel, on_thread, upstream};
use crate::console::Console;
use crate::screen::HostScreen;

/// For the relay to take the room.
const OPENING: Duration = Duration::from_secs(15);
/// For goodbyes to go out and the pass in flight to end.
const CLOSING: Duration = Duration::from_secs(5);

pub struct NativeRoom {
    frames: UnboundedSender<ToHost>,
    terminal: HostScreen,
    threads: [BoxFuture<'static, Option<()>>; 2],
}

/// What answers in a room.
pub enum Generator<M> {
    Model(M, ModelOptions),
    Upstream(Box<Upstream>),
}

impl<M> Generator<M> {
    pub fn new(upstream: Option<Box<Upstream>>, machine: M, options: ModelOptions) -> Self {
        upstream.map_or(Self::Model(machine, options), Self::Upstream)
    }
}

impl NativeRoom {
    /// Returns once members can join, with the model on its way.
    pub async fn open(
        hosting: Hosting,
        direct: &DirectOptions,
        generator: Generator<impl Machine + Send + 'static>,
        console: &Console,
        has_page: bool,
    ) -> Result<Self> {
        let (frames, from_terminal) = unbounded();
        let (to_terminal, events) = unbounded();
        let (orders, to_runner) = unbounded();
        let (reports, from_runner) = unbounded();
        let direct = direct_channel(direct);
        let rules = on_thread("room", move || async move {
            let crashed = Problem::new(Code::Internal, "The model's thread has crashed: restart.");
            let from_runner = from_runner.chain(stream::iter([Report::Crashed(crashed)]));
            let page =
                Channel { incoming: from_terminal, send: |e| _ = to_terminal.unbounded_send(e) };
            let runner = Channel { incoming: from_runner, send: |o| _ = orders.unbounded_send(o) };
            pooled_room::host(hosting, &TokioNetwork, page, runner, direct).await;
        });
        let start = match &generator {
            Generator::Model(_, options) => Some(ToHost::StartModel(options.clone())),
            Generator::Upstream(_) => None,
        };
        let model = on_thread("runner", move || async move {
            let report = |report| _ = reports.unbounded_send(report);
            match generator {
                Generator::Model(machine, _) => runner::serve(&machine, to_runner, report).await,
                Generator::Upstream(server) => {
                    upstream::serve(&server, to_runner, |it| report(Report::Upstream(it))).await;
                }
            }
        });
        let mut terminal = HostScreen::new(events, frames.clone(), console.clone(), has_page);
        terminal.opened(OPENING).await?;
        if let Some(start) = start {
            frames.unbounded_send(start).context("the room has stopped")?;
        }
        Ok(Self { frames, terminal, threads: [rules, model] })
    }

    /// Shows the room in the terminal until it fails or is ended, and each successor of `invite`.
    pub async fn run(&mut self, invite: Invite) -> Result<()> {
        self.terminal.invite = Some(invite);
        Ok(self.terminal.run().await?)
    }

    pub async fn close(self) {
        self.frames.close_channel();
        let [rules, model] = self.threads;
        _ = tokio::time::timeout(CLOSING, join(rules, model)).await;
    }
}
