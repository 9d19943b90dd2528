//! What the benchmarks share.

use std::hint::black_box;
use std::path::PathBuf;

use pooled_generate::Listener;
use pooled_protocol::event::Event;
use pooled_protocol::invite::PublicKey;
use pooled_protocol::model::{TextAssets, TokenizerAssets};
use pooled_protocol::request::{Message, Request};

pub const ASKER: PublicKey = PublicKey([0; 32]);

pub fn assets() -> TextAssets {
    let folder =
        PathBuf::from(std::env::var_os("POOLED_TEST_MODEL").expect("set POOLED_TEST_MODEL"));
    let [tokenizer, config] = ["tokenizer.json", "tokenizer_config.json"]
        .map(|name| std::fs::read_to_string(folder.join(name)).expect(name));
    TextAssets {
        tokenizer: TokenizerAssets::Json { tokenizer, config },
        chat_template: None,
        rows: u32::MAX,
    }
}

pub fn ask(text: String) -> Request {
    Request::new(vec![Message::User(text)])
}

pub struct Deaf;

impl Listener for Deaf {
    fn emit(&mut self, event: Event) {
        if let Event::Failed(problem) = black_box(event) {
            panic!("{problem}");
        }
    }

    async fn is_cancelled(&mut self) -> bool {
        false
    }
}
