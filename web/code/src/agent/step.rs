//! One turn of the room's queue: asking, and taking in the reply as it streams.

use std::pin::pin;

use futures::StreamExt;
use pooled_protocol::event::{Ending, Event, Piece};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::request::Request;

use super::{Activity, Desk, End, Model, Run};
use crate::timeline::{CallState, CallView, Entry, ItemId, Reason, Timeline};
use crate::{text, tools};

/// What the timeline shows of a call that is being written.
const LIVE_CHARS: usize = 400;

#[derive(Default)]
pub(super) struct Reply {
    pub text: String,
    /// The whole ones.
    pub calls: Vec<Call>,
    /// A limit has ended it.
    pub is_cut: bool,
    text_item: Option<ItemId>,
    open_call: Option<Call>,
}

pub(super) struct Call {
    pub item: ItemId,
    pub tool: String,
    pub arguments: String,
}

impl<M: Model, D: Desk> Run<'_, M, D> {
    pub(super) async fn reply(&mut self) -> Result<Reply, End> {
        self.desk.show(Activity::Preparing);
        loop {
            let (request, measured) = self.fitted_request().await?;
            let problem = match self.listen(request).await {
                Ok(reply) => return Ok(reply),
                Err(problem) => problem,
            };
            let least_wait = match problem.code {
                Code::QueueFull | Code::MemberLimit => 0,
                Code::UpstreamBusy { wait } => wait,
                Code::ContextFull { tokens, limit } => {
                    self.learn_context(measured, tokens, limit);
                    continue;
                }
                Code::Stopped => return Err(End(Reason::Stopped, String::new())),
                code => return Err(End(Reason::Error, format!("{problem} ({})", code.name()))),
            };
            self.desk.show(Activity::QueueFull);
            self.model.wait_for_place(least_wait).await;
        }
    }

    async fn listen(&mut self, request: Request) -> Result<Reply, Problem> {
        let mut reply = Reply::default();
        let mut events = pin!(self.model.ask(request));
        let step = self.tally.steps + 1;
        while let Some(event) = events.next().await {
            match event {
                Event::Queued { ahead } => self.desk.show(Activity::Queued { ahead }),
                Event::Started => self.desk.show(Activity::Reading { done: 0, total: 0 }),
                // Within an answer it is only a sign of life.
                Event::Prefill { .. } if self.tally.steps == step => {}
                Event::Prefill { done, total } => self.desk.show(Activity::Reading { done, total }),
                Event::Piece { piece, .. } => {
                    self.tally.steps = step;
                    self.desk.show(Activity::Writing);
                    self.desk.project(|project| reply.take(piece, &mut project.timeline));
                }
                Event::Finished { ending, .. } => {
                    reply.is_cut = matches!(ending, Ending::TokenLimit | Ending::ContextFull);
                }
                Event::Done(usage) => {
                    self.tally.steps = step;
                    self.tally.generated += usage.generated.unwrap_or(0);
                    self.tally.prompt += usage.prompt.unwrap_or(0);
                    self.tally.cached += usage.cached.unwrap_or(0);
                    return Ok(reply);
                }
                Event::Failed(problem) => return Err(problem),
                Event::Counted(_) | Event::Accepted(_) | Event::Warning(_) => {}
            }
        }
        Err(Problem::new(Code::LinkBroken, "The answer broke off: send the request again."))
    }
}

impl Reply {
    fn take(&mut self, piece: Piece, timeline: &mut Timeline) {
        match piece {
            Piece::Text { text, .. } => {
                self.text += &text;
                let said = Entry::Text(self.text.clone());
                match self.text_item {
                    Some(item) => timeline.change(item, |entry| *entry = said),
                    None if self.text.trim().is_empty() => {}
                    None => self.text_item = Some(timeline.push(said)),
                }
            }
            Piece::CallStart { name } => {
                let (subject, detail) = Default::default();
                let view = CallView {
                    tool: name.clone(),
                    subject,
                    state: CallState::Writing,
                    detail,
                    diff: None,
                };
                let item = timeline.push(Entry::Call(view));
                self.open_call = Some(Call { item, tool: name, arguments: String::new() });
            }
            Piece::CallArguments(more) => {
                let Some(call) = &mut self.open_call else { return };
                call.arguments += &more;
                timeline.change_call(call.item, |view| {
                    if view.subject.is_empty() {
                        view.subject = tools::subject(&call.arguments);
                    }
                    view.detail = text::end(&call.arguments, LIVE_CHARS)
                        .replace("\\n", "\n")
                        .replace("\\\"", "\"");
                });
            }
            Piece::CallEnd => {
                let Some(mut call) = self.open_call.take() else { return };
                if call.arguments.trim().is_empty() {
                    call.arguments = "{}".into();
                }
                timeline.change_call(call.item, |view| {
                    (view.state, view.detail) = (CallState::Running, String::new())
                });
                self.calls.push(call);
            }
            Piece::Reasoning(_) => {}
        }
    }
}
