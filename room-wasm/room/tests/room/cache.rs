//! The prefix cache on the real engine, with a tiny model.

use futures::executor::block_on;
use pooled_engine::LoadedStage;
use pooled_engine::fixtures::Arch;
use pooled_generate::{Generator, Listener, Prompter};
use pooled_protocol::event::Event;
use pooled_protocol::invite::PublicKey;
use pooled_protocol::model::SamplingDefaults;
use pooled_protocol::options::Speculate;
use pooled_protocol::options::{ExecutorChoice, ModelName, ModelOptions};
use pooled_protocol::request::{Message, Request, Sampling};
use pooled_room::loading::{Loaded, load};
use pooled_room::runner::Opened;

use crate::loading::Tiny;

struct Host(Prompter, Generator<LoadedStage>);

#[derive(Default)]
struct Heard {
    pieces: Vec<Event>,
    cached: Option<u32>,
}

impl Host {
    fn new(arch: Arch, slots: u32) -> Self {
        // The host with no slots is the reference, so it guesses nothing either.
        let speculate = if slots == 0 { Speculate::Off } else { Speculate::Auto };
        let defaults = ModelOptions::new(ModelName::default());
        let options = ModelOptions { executor: ExecutorChoice::Cpu, ..defaults };
        let mut text = None;
        let keep = |assets| text = Some(assets);
        let Loaded { stage, opened: Opened { context, .. }, .. } =
            block_on(load(&Tiny::new(arch), &options, 0, &|_| {}, keep)).unwrap();
        let mut stage = stage.unwrap();
        block_on(stage.allocate_slots(slots)).unwrap();
        let prompter = Prompter::new(&text.unwrap(), SamplingDefaults::default(), context).unwrap();
        let generator = Generator::new(stage, prompter.vocabulary(), context, speculate);
        Self(prompter, generator)
    }

    fn ask(&mut self, text: &str) -> (Heard, u32) {
        self.run(Request::new(vec![Message::User(text.into())]))
    }

    /// Returns also the prompt's tokens.
    fn run(&mut self, request: Request) -> (Heard, u32) {
        let sampling = Sampling { seed: Some(1), temperature: Some(1.0), ..Sampling::default() };
        let request = Request { max_tokens: 24, sampling, ..request };
        let job = self.0.prepare(&request, PublicKey([1; 32])).unwrap();
        let (mut heard, tokens) = (Heard::default(), job.tokens().len() as u32);
        block_on(self.1.generate(job, &mut heard));
        (heard, tokens)
    }
}

impl Listener for Heard {
    fn emit(&mut self, event: Event) {
        match event {
            Event::Piece { .. } => self.pieces.push(event),
            Event::Done(usage) => self.cached = usage.cached,
            _ => {}
        }
    }

    async fn is_cancelled(&mut self) -> bool {
        false
    }
}

#[test]
fn five_conversations_take_turns_and_answer_as_if_read_afresh() {
    // Three pages each, and so few slots that pages have to trade them.
    let (mut cached, mut afresh) = (Host::new(Arch::Qwen3, 20), Host::new(Arch::Qwen3, 0));
    let mut texts = ['0', '1', '2', '3', '4'].map(|digit| format!("{digit}#").repeat(280));
    for turn in 0..3 {
        for text in &mut texts {
            *text += "!?";
            let (heard, tokens) = cached.ask(text);
            assert!(!heard.pieces.is_empty());
            assert_eq!(heard.pieces, afresh.ask(text).0.pieces);
            let read = tokens - heard.cached.unwrap();
            assert!(if turn == 0 { read > 512 } else { read < 64 }, "{read} in turn {turn}");
        }
    }
}

#[test]
fn recurrent_conversations_take_turns_and_answer_as_if_read_afresh() {
    for arch in [Arch::Qwen35, Arch::Qwen35Moe] {
        let (mut cached, mut afresh) = (Host::new(arch, 24), Host::new(arch, 0));
        let mut chats = ['0', '1', '2', '3'].map(|digit| {
            let question = Message::User(format!("{digit}#").repeat(90));
            (Request { system: Some("$%".repeat(50)), ..Request::new(vec![question]) }, 0)
        });
        for turn in 0..3 {
            for (index, (request, seen)) in chats.iter_mut().enumerate() {
                let (heard, tokens) = cached.run(Request { choices: 2, ..request.clone() });
                let cache_scope = format!("{turn} {index}");
                let fresh = afresh.run(Request { choices: 2, cache_scope, ..request.clone() }).0;
                assert!(!heard.pieces.is_empty());
                assert_eq!((heard.pieces, fresh.cached), (fresh.pieces, Some(0)));
                // The system turn, or the last prompt but for its line break.
                let expected = if turn == 0 && index > 0 { 104 } else { *seen };
                assert_eq!(heard.cached, Some(expected), "chat {index} in turn {turn}");
                *seen = tokens - 1;
                let (text, calls) = ("Another answer.".into(), Vec::new());
                request.messages.push(Message::Assistant { reasoning: None, text, calls });
                request.messages.push(Message::User("!?".into()));
            }
        }
    }
}
