//! A prompter and a generator, joined as in a room.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use futures::FutureExt;
use pooled_generate::fixtures::{self, END_OF_TEXT, END_THINK, IM_END, IM_START, THINK};
use pooled_generate::{Generator, Listener, Prompter};
use pooled_protocol::event::{Ending, Event, Piece, Usage};
use pooled_protocol::invite::PublicKey;
use pooled_protocol::model::{GgufTokenizer, SamplingDefaults, TextAssets, TokenizerAssets};
use pooled_protocol::options::Speculate;
use pooled_protocol::request::{Call, Message, Reasoning, Request};
use pooled_protocol::{decode, encode};

use crate::ring::Ring;
use crate::stages::{self, Clock, Stagehand};

pub const ALICE: PublicKey = PublicKey([1; 32]);
pub const CONTEXT: u32 = 2048;

/// In the tests' notation a marker is one sign, so that it cannot be mistaken for its spelling.
const SIGNS: [(char, u32); 5] =
    [('∎', END_OF_TEXT), ('«', IM_START), ('»', IM_END), ('⟨', THINK), ('⟩', END_THINK)];

pub struct Harness {
    pub prompter: Prompter,
    generator: Generator<Ring>,
    pub hand: Rc<RefCell<Stagehand>>,
    pub asker: PublicKey,
    /// Cancels the next job after this many passes.
    pub passes_allowed: Option<usize>,
}

#[derive(Default)]
pub struct Heard {
    pub events: Vec<Event>,
    pub passes_allowed: Option<usize>,
    /// It stands still unless stages move it, and drafts then seem to cost nothing.
    pub clock: Clock,
}

impl Harness {
    pub fn new() -> Self {
        Self::with(prompter(&fixtures::assets()), 1, CONTEXT)
    }

    pub fn with(prompter: Prompter, stages: u32, context: u32) -> Self {
        Self::staged(prompter, stages, context, Stagehand::default(), Speculate::Off)
    }

    pub fn staged(
        prompter: Prompter,
        stages: u32,
        context: u32,
        hand: Stagehand,
        speculate: Speculate,
    ) -> Self {
        let hand = Rc::new(RefCell::new(hand));
        let vocabulary = decode(&encode(&prompter.vocabulary())).unwrap();
        let generator = Generator::new(stages::ring(stages, &hand), vocabulary, context, speculate);
        Self { prompter, generator, hand, asker: ALICE, passes_allowed: None }
    }

    /// The model says `script`, in the notation of [`tokens`].
    pub fn run(&mut self, request: &Request, script: &str) -> Heard {
        self.run_tokens(request, &tokens(script))
    }

    pub fn run_tokens(&mut self, request: &Request, script: &[u32]) -> Heard {
        let heard = self.run_until_stuck(request, script);
        assert_eq!(heard.events.iter().position(Event::is_last), Some(heard.events.len() - 1));
        heard
    }

    pub fn run_until_stuck(&mut self, request: &Request, script: &[u32]) -> Heard {
        let job = decode(&encode(&self.prompter.prepare(request, self.asker).unwrap())).unwrap();
        let mut hand = self.hand.borrow_mut();
        hand.script = script.iter().copied().collect();
        hand.passes.clear();
        hand.picks.clear();
        let (passes_allowed, clock) = (self.passes_allowed.take(), hand.clock.clone());
        drop(hand);
        let mut heard = Heard { events: Vec::new(), passes_allowed, clock };
        self.generator.generate(job, &mut heard).now_or_never();
        heard
    }

    /// What the model had read when it made its last pick.
    pub fn last_seen(&self) -> String {
        notation(&self.hand.borrow().picks.last().unwrap().1)
    }
}

impl Listener for Heard {
    fn emit(&mut self, event: Event) {
        self.events.push(event);
    }

    async fn is_cancelled(&mut self) -> bool {
        let cancelled = self.passes_allowed == Some(0);
        self.passes_allowed = self.passes_allowed.map(|left| left.saturating_sub(1));
        cancelled
    }

    /// Its patience ends with any wait.
    async fn cancelled(&mut self) {}

    fn now(&self) -> Instant {
        self.clock.now()
    }
}

impl From<Vec<Event>> for Heard {
    fn from(events: Vec<Event>) -> Self {
        Self { events, ..Self::default() }
    }
}

impl Heard {
    pub fn pieces(&self, of: u8) -> impl Iterator<Item = &Piece> {
        self.events.iter().filter_map(move |event| match event {
            Event::Piece { choice, piece } if *choice == of => Some(piece),
            _ => None,
        })
    }

    pub fn texts(&self, choice: u8) -> Vec<&str> {
        let texts = self.pieces(choice).filter_map(|piece| match piece {
            Piece::Text { text, .. } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    pub fn reasoning(&self) -> String {
        self.pieces(0)
            .map(|piece| if let Piece::Reasoning(text) = piece { text } else { "" })
            .collect()
    }

    pub fn endings(&self) -> Vec<Ending> {
        let endings = self.events.iter().filter_map(|event| match event {
            Event::Finished { ending, .. } => Some(ending.clone()),
            _ => None,
        });
        endings.collect()
    }

    pub fn progress(&self) -> Vec<(u32, u32)> {
        let steps = self.events.iter().filter_map(|event| match *event {
            Event::Prefill { done, total } => Some((done, total)),
            _ => None,
        });
        steps.collect()
    }

    pub fn without_speed(&self) -> (&[Event], Usage) {
        let usage = Usage { tokens_per_second: None, ..self.usage() };
        (&self.events[..self.events.len() - 1], usage)
    }

    pub fn usage(&self) -> Usage {
        match self.events.last() {
            Some(Event::Done(usage)) => *usage,
            other => panic!("the job ended with {other:?}"),
        }
    }
}

pub fn tokens(notation: &str) -> Vec<u32> {
    let of_char = |c: char| match SIGNS.iter().find(|sign| sign.0 == c) {
        Some(&(_, token)) => vec![token],
        None => c.to_string().bytes().map(u32::from).collect(),
    };
    notation.chars().flat_map(of_char).collect()
}

pub fn notation(tokens: &[u32]) -> String {
    let of_token = |&token: &u32| match SIGNS.iter().find(|sign| sign.1 == token) {
        Some((sign, _)) => sign.to_string().into_bytes(),
        None => vec![u8::try_from(token).unwrap()],
    };
    String::from_utf8(tokens.iter().flat_map(of_token).collect()).unwrap()
}

pub fn prompter(assets: &TextAssets) -> Prompter {
    Prompter::new(assets, SamplingDefaults::default(), CONTEXT).unwrap()
}

pub fn with_template(template: &str) -> TextAssets {
    TextAssets { chat_template: Some(template.into()), ..fixtures::assets() }
}

pub fn with_tokenizer(change: impl FnOnce(&mut GgufTokenizer)) -> TextAssets {
    let mut keys = fixtures::tokenizer();
    change(&mut keys);
    TextAssets { tokenizer: TokenizerAssets::Gguf(keys), ..fixtures::assets() }
}

/// Puts ordinary tokens in place of the first padding.
pub fn add_words(keys: &mut GgufTokenizer, words: &[&str]) {
    for (id, word) in (fixtures::TOKENS as usize..).zip(words) {
        (keys.tokens[id], keys.token_types[id]) = (word.to_string(), 1);
    }
}

pub fn prompt_tokens(assets: &TextAssets, request: &Request) -> Vec<u32> {
    prompter(assets).prepare(request, ALICE).unwrap().tokens().into()
}

pub fn prompt(assets: &TextAssets, request: &Request) -> String {
    notation(&prompt_tokens(assets, request))
}

pub fn ask(text: &str) -> Request {
    Request::new(vec![user(text)])
}

pub fn thinking(request: Request, budget: Option<u32>) -> Request {
    Request { reasoning: Some(Reasoning { effort: None, budget }), ..request }
}

pub fn user(text: &str) -> Message {
    Message::User(text.into())
}

/// Each call is an id, a name and arguments.
pub fn assistant(text: &str, calls: &[[&str; 3]]) -> Message {
    let call = |call: &[&str; 3]| {
        let [id, name, arguments] = call.map(String::from);
        Call { id, name, arguments }
    };
    Message::Assistant {
        reasoning: None,
        text: text.into(),
        calls: calls.iter().map(call).collect(),
    }
}

pub fn result(call_id: &str, text: &str) -> Message {
    Message::ToolResult { call_id: call_id.into(), text: text.into() }
}

/// Shows every part of a history, and trims, joins and searches as real templates do.
pub const CALLING_TEMPLATE: &str = "\
{%- for m in messages -%}
<|im_start|>{{ m.role }}:
{%- if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif -%}
{{ m.content.split('</think>')[-1] | trim }}
{%- for call in m.tool_calls -%}
<{{ call.function.name }}>{{ call.function.arguments | tojson }}
{%- endfor -%}
<|im_end|>
{%- endfor %}";
