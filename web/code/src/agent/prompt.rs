//! A step's request, fitted to the context.

use std::pin::pin;

use futures::StreamExt;
use pooled_protocol::event::Event;
use pooled_protocol::request::{Request, ToolChoice};

use super::{Desk, End, Model, Run};
use crate::project::Project;
use crate::timeline::{Entry, Reason};
use crate::tools::{self, MAX_RESULT_CHARS};

const SYSTEM: &str = "You build static web apps of HTML, CSS and JavaScript modules, starting at \
index.html. There is no shell, server or network, so use no CDN. Work with the tools: read a file \
before you edit it, keep files small, then call serve and mend its errors. When the page works, say \
in a sentence what you did.";
const MAX_STEP_TOKENS: u32 = 8_192;
const MAX_STEP_CALLS: u8 = 8;
/// Where the room does not know its own. A refusal corrects it.
const ASSUMED_CONTEXT: u32 = 32_768;
/// For a room that cannot count. Code is denser than prose.
const CHARS_PER_TOKEN: usize = 3;
/// A compaction costs the cached prefix, so it makes room for many steps.
const SHRUNK_PERCENT: u64 = 60;
const COMPACTED: &str = "Older steps were shortened to fit the model's context.";

impl<M: Model, D: Desk> Run<'_, M, D> {
    /// With its size in tokens.
    pub(super) async fn fitted_request(&self) -> Result<(Request, u32), End> {
        let budget = self.budget();
        let mut is_compacted = false;
        loop {
            let mut request = self.desk.project(|project| request(project));
            let tokens = self.measure(&request).await;
            if tokens <= budget && request.check().is_ok() {
                if is_compacted {
                    self.desk
                        .project(|project| project.timeline.push(Entry::Note(COMPACTED.into())));
                }
                if self.referee.must_call() {
                    let names = request.tools.iter().map(|tool| tool.name.clone());
                    request.tool_choice = ToolChoice::Required(names.collect());
                }
                request.max_tokens = MAX_STEP_TOKENS.min(self.context() - tokens);
                return Ok((request, tokens));
            }
            let kept = u64::from(budget.min(tokens)) * SHRUNK_PERCENT / 100;
            let chars = request.characters() as u64 * kept / u64::from(tokens.max(1));
            is_compacted = self.desk.project(|project| shrink(project, chars as usize));
            if !is_compacted {
                let why = format!(
                    "The prompt has {tokens} tokens and may have {budget}. New task clears the \
                     history and keeps the files; or ask the host for a larger context."
                );
                return Err(End(Reason::Context, why));
            }
        }
    }

    /// The room has counted `tokens` in a prompt that was `measured` here, and allows `limit`.
    pub(super) fn learn_context(&mut self, measured: u32, tokens: u32, limit: u32) {
        let in_proportion = (u64::from(measured) * u64::from(limit)).checked_div(tokens.into());
        let context = in_proportion
            .filter(|&it| it > 0)
            .map_or(measured, |it| it.min(measured.into()) as u32);
        self.found_context = Some(context);
    }

    /// In a small context, one result of the usual size would leave no room for the rest.
    pub(super) fn result_chars(&self) -> usize {
        (self.budget() as usize).clamp(500, MAX_RESULT_CHARS)
    }

    fn context(&self) -> u32 {
        self.found_context.or(self.model.context()).unwrap_or(ASSUMED_CONTEXT)
    }

    fn budget(&self) -> u32 {
        let context = self.context();
        context.saturating_sub(MAX_STEP_TOKENS.min(context / 4) + 64)
    }

    /// If the room refuses to count, asking will say why.
    async fn measure(&self, request: &Request) -> u32 {
        let mut events = pin!(self.model.count(request.clone()));
        while let Some(event) = events.next().await {
            if let Event::Counted(count) = event
                && let Some(tokens) = count.prompt
            {
                return tokens;
            }
        }
        (request.characters() / CHARS_PER_TOKEN) as u32
    }
}

fn request(project: &Project) -> Request {
    Request {
        system: Some(SYSTEM.into()),
        tools: tools::declarations(),
        max_calls: MAX_STEP_CALLS,
        cache_scope: "code".into(),
        ..Request::new(project.history.messages())
    }
}

/// Says whether it could at all.
fn shrink(project: &mut Project, chars: usize) -> bool {
    let has_shrunk = project.history.shrink();
    while request(project).characters() > chars && project.history.shrink() {}
    has_shrunk
}
