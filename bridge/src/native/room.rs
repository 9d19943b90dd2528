//! A room hosted in this process: its rules on one thread and its model on another.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::future::{BoxFuture, join};
use futures::{StreamExt, stream};
use pooled_protocol::direct::DirectOptions;
use pooled_protocol::frame::ToHost;
use pooled_protocol::options::ModelOptions;
use pooled_protocol::problem::{Code, Problem};
use pooled_room::loading::Machine;
use pooled_room::runner::{self, Report};
use pooled_room::{Channel, Hosting};

use super::{TokioNetwork, direct_channel, on_thread};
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

impl NativeRoom {
    /// Returns once members can join, with the model on its way.
    pub async fn open(
        hosting: Hosting,
        direct: &DirectOptions,
        machine: impl Machine + Send + 'static,
        options: ModelOptions,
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
        let model = on_thread("runner", move || async move {
            runner::serve(&machine, to_runner, |report| _ = reports.unbounded_send(report)).await;
        });
        let mut terminal = HostScreen::new(events, frames.clone(), console.clone(), has_page);
        terminal.opened(OPENING).await?;
        frames.unbounded_send(ToHost::StartModel(options)).context("the room has stopped")?;
        Ok(Self { frames, terminal, threads: [rules, model] })
    }

    /// Shows the room in the terminal until it fails.
    pub async fn failure(&mut self) -> anyhow::Error {
        self.terminal.run().await.into()
    }

    pub async fn close(self) {
        self.frames.close_channel();
        let [rules, model] = self.threads;
        _ = tokio::time::timeout(CLOSING, join(rules, model)).await;
    }
}
