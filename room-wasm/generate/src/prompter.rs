//! From a request to its tokens.

use pooled_protocol::event::Count;
use pooled_protocol::invite::PublicKey;
use pooled_protocol::limits::MAX_ANSWER_TOKENS;
use pooled_protocol::model::{SamplingDefaults, TextAssets};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::request::{Reasoning, Request};

use crate::contract::{Checker, Contract};
use crate::history::History;
use crate::job::{Job, Owner, Prompt};
use crate::sampler::Settings;
use crate::template::Template;
use crate::tokenizer::{Rules, Tokenizer};
use crate::vocabulary::Vocabulary;

/// Under a format or a forced call, reasoning gets half of the answer's limit, and at most this.
const BOUND_REASONING_TOKENS: u32 = 4_096;

/// Counts requests and prepares them for the [`Generator`](crate::Generator).
pub struct Prompter {
    tokenizer: Tokenizer,
    template: Template,
    checker: Checker,
    defaults: SamplingDefaults,
    context: u32,
}

impl Prompter {
    pub fn new(
        assets: &TextAssets,
        defaults: SamplingDefaults,
        context: u32,
    ) -> Result<Self, Problem> {
        let (rules, template) = rules_and_template(assets)?;
        let checker = Checker::new(template.dialect());
        Ok(Self { tokenizer: Tokenizer::new(assets, rules)?, template, checker, defaults, context })
    }

    pub fn with_context(self, context: u32) -> Self {
        Self { context, ..self }
    }

    /// Refuses an unsupported tokenizer or template as [`Self::new`] does, but builds no tables.
    pub fn check_assets(assets: &TextAssets) -> Result<(), Problem> {
        rules_and_template(assets).map(drop)
    }

    pub fn vocabulary(&self) -> Vocabulary {
        self.tokenizer.vocabulary().clone()
    }

    /// The size that [`Self::prepare`] would report, even above the context.
    pub fn count(&self, request: &Request) -> Result<Count, Problem> {
        self.check(request)?;
        Ok(self.prompt(request)?.count())
    }

    pub fn prepare(&self, request: &Request, asker: PublicKey) -> Result<Job, Problem> {
        let (contract, warnings) = self.check(request)?;
        let prompt = self.prompt(request)?;
        prompt.count().check_fit(Some(self.context), request.prompt_ceiling)?;
        let reasoning = self.reasoning(request);
        let preset = if reasoning.is_some() { self.defaults.thinking } else { self.defaults.plain };
        let max_tokens = request.max_tokens.min(MAX_ANSWER_TOKENS);
        let room = self.context.saturating_sub(prompt.tokens.len() as u32);
        let limit = if request.reasoning_is_extra { room } else { max_tokens.min(room) };
        let is_bound = contract.as_ref().is_some_and(Contract::is_binding);
        let default_budget = is_bound.then_some(BOUND_REASONING_TOKENS.min(limit / 2));
        Ok(Job {
            prompt,
            owner: Owner { asker, scope: request.cache_scope.clone() },
            sampling: Settings::resolve(request, preset),
            max_tokens,
            reasoning_is_extra: request.reasoning_is_extra,
            reasoning_budget: reasoning.and_then(|reasoning| reasoning.budget.or(default_budget)),
            may_reason: reasoning.is_some(),
            stops: request.stops.clone(),
            choices: request.choices,
            contract,
            warnings,
        })
    }

    fn check(&self, request: &Request) -> Result<(Option<Contract>, Vec<String>), Problem> {
        request.check()?;
        let refuse = |message: &str| Err(Problem::new(Code::BadRequest, message));
        let size = self.tokenizer.vocabulary().size();
        match request.sampling.logit_bias.iter().find(|&&(token, _)| token >= size) {
            Some((token, _)) => refuse(&format!(
                "`logit_bias` names token {token}: use this model's ids, which are below {size}."
            )),
            None => self.checker.check(request),
        }
    }

    /// The reasoning that takes place: none in a model without it, or in a continued answer.
    fn reasoning(&self, request: &Request) -> Option<Reasoning> {
        let able = self.template.reasons() && self.tokenizer.vocabulary().think.is_some();
        request.reasoning.filter(|_| able && !History::is_continued(request))
    }

    fn prompt(&self, request: &Request) -> Result<Prompt, Problem> {
        let reasoning = self.reasoning(request);
        let mut history = History::new(request, self.tokenizer.shield())?;
        let open = self.tokenize(&history, reasoning)?;
        let Some(prefix) = &request.hidden_prefix else { return Ok(open) };
        // A prefix can bring a system turn with it, so only the difference tells what it costs.
        history.prepend_system(prefix, self.tokenizer.shield());
        let whole = self.tokenize(&history, reasoning)?;
        Ok(Prompt { hidden: whole.tokens.len().saturating_sub(open.tokens.len()) as u32, ..whole })
    }

    fn tokenize(&self, history: &History, reasoning: Option<Reasoning>) -> Result<Prompt, Problem> {
        let rendered = self.template.render(history, reasoning)?;
        let tokens = self.tokenizer.encode(&rendered.text)?;
        if tokens.is_empty() {
            return Err(Problem::new(Code::BadRequest, "The prompt is empty: send some text."));
        }
        Ok(Prompt { tokens, hidden: 0, opens_reasoning: rendered.opens_reasoning })
    }
}

fn rules_and_template(assets: &TextAssets) -> Result<(Rules, Template), Problem> {
    let rules = Rules::read(&assets.tokenizer)?;
    let source = assets.chat_template.as_deref().or(rules.chat_template.as_deref());
    let template = Template::new(source, rules.bos.as_deref(), rules.eos.as_deref())?;
    Ok((rules, template))
}
