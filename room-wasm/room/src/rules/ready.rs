//! A model that can answer, and what makes a request ready for it.

use pooled_generate::{Job, Prompter};
use pooled_protocol::event::Count;
use pooled_protocol::invite::PublicKey;
use pooled_protocol::limits::MIN_ANSWER_TOKENS;
use pooled_protocol::model::SamplingDefaults;
use pooled_protocol::problem::Problem;
use pooled_protocol::request::{Message, Request};

/// What a chat template puts around a message, in bytes of text that cost as many tokens.
const BYTES_AROUND_A_MESSAGE: usize = 24;
/// Prose takes about 250, code and Chinese about this.
const TOKENS_IN_1000_BYTES: u32 = 330;

pub enum Ready {
    Own {
        prompter: Box<Prompter>,
        context: u32,
        sampling: SamplingDefaults,
    },
    /// The chat cannot wait for a count of each history that it tries, and so estimates.
    Upstream {
        context: Option<u32>,
        tokens_in_1000_bytes: u32,
        /// What the server has named in refusing a chat.
        refused_above: Option<u32>,
    },
}

/// A request as the runner takes it.
pub enum Task {
    Job(Box<Job>),
    Forward { request: Box<Request>, owner: PublicKey, count: Count },
}

impl Ready {
    pub fn upstream(context: Option<u32>) -> Self {
        Self::Upstream { context, tokens_in_1000_bytes: TOKENS_IN_1000_BYTES, refused_above: None }
    }

    pub fn context(&self) -> Option<u32> {
        match *self {
            Self::Own { context, .. } => Some(context),
            Self::Upstream { context, .. } => context,
        }
    }

    pub fn chat_context(&self) -> Option<u32> {
        let Self::Upstream { context, refused_above, .. } = *self else { return self.context() };
        context.into_iter().chain(refused_above).min()
    }

    /// An estimate is held to the request's own ceiling alone: the server judges the context.
    pub fn prepare(&self, request: Request, owner: PublicKey) -> Result<Task, Problem> {
        match self {
            Self::Own { prompter, .. } => {
                Ok(Task::Job(Box::new(prompter.prepare(&request, owner)?)))
            }
            Self::Upstream { tokens_in_1000_bytes, .. } => {
                request.check()?;
                let estimate = text_bytes(&request) * u64::from(*tokens_in_1000_bytes) / 1_000;
                let estimate = Count { prompt: u32::try_from(estimate).ok(), hidden: 0 };
                estimate.check_fit(None, request.prompt_ceiling)?;
                Ok(Task::Forward { request: Box::new(request), owner, count: Count::default() })
            }
        }
    }

    /// The server has refused a chat that was estimated to fit, so the next keeps less.
    pub fn distrust_estimate(&mut self, limit: u32) {
        let was_known = self
            .chat_context()
            .is_some_and(|context| context <= limit.saturating_add(MIN_ANSWER_TOKENS));
        match self {
            Self::Upstream { tokens_in_1000_bytes: rate, .. } if was_known => {
                *rate = (*rate * 2).min(1_000);
            }
            Self::Upstream { refused_above, .. } => *refused_above = Some(limit),
            Self::Own { .. } => {}
        }
    }

    pub fn chat_presence_penalty(&self, thinking: bool) -> Option<f32> {
        let Self::Own { sampling, .. } = self else { return None };
        Some(if thinking { sampling.thinking } else { sampling.plain }.chat_presence_penalty)
    }
}

impl Task {
    pub fn count(&self) -> Count {
        match self {
            Self::Job(job) => job.count(),
            Self::Forward { count, .. } => *count,
        }
    }
}

fn text_bytes(request: &Request) -> u64 {
    let texts = request.messages.iter().map(|message| match message {
        Message::User(text)
        | Message::Assistant { text, .. }
        | Message::ToolResult { text, .. } => text,
    });
    texts.chain(&request.system).map(|text| (text.len() + BYTES_AROUND_A_MESSAGE) as u64).sum()
}
