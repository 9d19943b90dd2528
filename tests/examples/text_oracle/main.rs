//! Checks the tokenizer and the chat template of GGUF files against a reference.
//!
//! `text_oracle COMMAND GGUF...`. For each file, `COMMAND` reads a JSON object of its `pre` and
//! `template`, with `texts` and `chats`, the latter as keyword arguments of `transformers`'
//! `apply_chat_template`. It prints an object of `texts` and `chats`, each a list of lists of ids.

mod chats;
mod texts;

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::process::{Command, ExitCode, Stdio};

use futures::executor::block_on;
use pooled_engine::{FileInfo, Model, Source};
use pooled_generate::Prompter;
use pooled_protocol::invite::PublicKey;
use pooled_protocol::model::{SamplingDefaults, TextAssets, TokenizerAssets};
use pooled_protocol::options::Quant;
use pooled_protocol::problem::Problem;
use pooled_protocol::request::{Message, Request};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Reference {
    texts: Vec<Vec<u32>>,
    chats: Vec<Vec<u32>>,
}

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [command, _, ..] = &args[..] else { panic!("usage: text_oracle COMMAND GGUF...") };
    let differing: usize = args[1..].iter().map(|path| check(command, path)).sum();
    if differing == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Returns how many cases differ.
fn check(command: &str, path: &str) -> usize {
    let mut model = block_on(Model::open(&OnDisk::open(path), Quant::None)).unwrap();
    let assets = model.take_text().unwrap();
    let TokenizerAssets::Gguf(keys) = &assets.tokenizer else { panic!("{path} is no GGUF file") };
    let (texts, chats) = (texts::all(), chats::all());
    let arguments: Vec<_> = chats.iter().map(chats::arguments).collect();
    let (pre, template) = (&keys.pre, &assets.chat_template);
    let question = json!({"pre": pre, "template": template, "texts": texts, "chats": arguments});
    let reference = ask(command, &question);

    println!("{path} ({pre})");
    let chat_template = Some("{{ messages[0].content }}".into());
    let texts: Vec<_> = texts.into_iter().map(|t| Request::new(vec![Message::User(t)])).collect();
    compare("texts", &TextAssets { chat_template, ..assets.clone() }, &texts, &reference.texts)
        + compare("chats", &assets, &chats, &reference.chats)
}

fn ask(command: &str, question: &Value) -> Reference {
    let mut input = tempfile::tempfile().unwrap();
    serde_json::to_writer(&input, question).unwrap();
    input.rewind().unwrap();
    let output = Command::new(command).stdin(input).stderr(Stdio::inherit()).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {command}: {error}"));
    assert!(output.status.success(), "{command} failed");
    serde_json::from_slice(&output.stdout).expect("an object of `texts` and `chats`")
}

fn compare(kind: &str, assets: &TextAssets, cases: &[Request], expected: &[Vec<u32>]) -> usize {
    assert_eq!(cases.len(), expected.len(), "an answer for each of the {kind}");
    let prompter = Prompter::new(assets, SamplingDefaults::default(), u32::MAX).unwrap();
    let vocabulary = prompter.vocabulary();
    let mut differing = 0;
    for (index, (case, expected)) in cases.iter().zip(expected).enumerate() {
        let job = prompter.prepare(case, PublicKey([0; 32])).unwrap();
        if job.tokens() == expected {
            continue;
        }
        differing += 1;
        let at = job.tokens().iter().zip(expected).take_while(|(a, b)| a == b).count();
        for (whose, ids) in [("ours", job.tokens()), ("expected", expected)] {
            let spell = |&id: &u32| (id, String::from_utf8_lossy(vocabulary.bytes(id)));
            let around: Vec<_> = ids[at.saturating_sub(2)..].iter().take(8).map(spell).collect();
            println!("  case {index} near token {at}, {whose}: {around:?}");
        }
    }
    let tokens: usize = expected.iter().map(Vec::len).sum();
    println!("  {} {kind} of {tokens} tokens: {differing} differ", cases.len());
    differing
}

/// Only the header is read, so the file may be a whole model.
struct OnDisk(File, [FileInfo; 1]);

impl OnDisk {
    fn open(path: &str) -> Self {
        let file = File::open(path).unwrap_or_else(|error| panic!("cannot open {path}: {error}"));
        let size = file.metadata().unwrap().len();
        Self(file, [FileInfo { name: "model.gguf".into(), size }])
    }
}

impl Source for OnDisk {
    fn files(&self) -> &[FileInfo] {
        &self.1
    }

    async fn read(&self, _: usize, range: Range<u64>) -> Result<Vec<u8>, Problem> {
        let (mut file, mut bytes) = (&self.0, vec![0; (range.end - range.start) as usize]);
        file.seek(SeekFrom::Start(range.start)).and_then(|_| file.read_exact(&mut bytes)).unwrap();
        Ok(bytes)
    }
}
