//! The model's own byte-level BPE tokenizer, from GGUF keys or from `tokenizer.json`.
//!
//! The `tokenizers` crate normalizes, splits and merges. It is given the ordinary tokens alone, so
//! no text that reaches it can become a marker.

pub mod alphabet;
mod gguf;
mod json;

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;

use aho_corasick::{AhoCorasick, MatchKind};
use pooled_protocol::model::{TextAssets, TokenizerAssets};
use pooled_protocol::problem::{Code, Problem};
use tokenizers::models::bpe::{BPE, BpeConfig};
use tokenizers::normalizers::NFC;
use tokenizers::pipeline::{Model, Normalizer, PostProcessor, PreTokenizer};
use tokenizers::pre_tokenizers::{Sequence, Split, SplitPattern};
use tokenizers::vocab::AddedVocabulary;
use tokenizers::{EncodeOptions, RegexPattern, RegexSyntax, SplitDelimiterBehavior};

use crate::shield::{self, Shield};
use crate::vocabulary::Vocabulary;

pub struct Tokenizer {
    encoder: Encoder,
    markers: AhoCorasick,
    /// By the index of the pattern in `markers`.
    marker_ids: Vec<u32>,
    /// Starts every prompt, where the files ask for it.
    bos: Option<u32>,
    shield: Shield,
    vocabulary: Vocabulary,
}

/// Tokenizes plain text.
pub struct Encoder(tokenizers::Tokenizer);

/// All that the files say apart from their tables, which makes it cheap to read.
pub struct Rules {
    nfc: bool,
    /// Applied in turn.
    splits: Vec<PreTokenizer>,
    /// Takes a piece that is a token as that token, whatever the merges would make of it.
    ignore_merges: bool,
    add_bos: bool,
    pub bos: Option<String>,
    pub eos: Option<String>,
    pub chat_template: Option<String>,
}

/// A vocabulary as its file has it.
struct Table {
    /// By id.
    tokens: Vec<Token>,
    /// The best first.
    merges: Vec<(String, String)>,
}

#[derive(Clone, Default)]
pub struct Token {
    /// In the byte [`alphabet`] if it is ordinary, else plain text.
    pub spelling: String,
    pub kind: Kind,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    Ordinary,
    /// A marker that an answer does not show, such as `<|im_end|>`.
    Control,
    /// A marker that an answer shows, such as `<tool_call>`.
    UserDefined,
    #[default]
    Padding,
}

impl Tokenizer {
    pub fn new(assets: &TextAssets, rules: Rules) -> Result<Self, Problem> {
        let table = Table::read(assets)?;
        let mut vocabulary = Vocabulary::new(&table.tokens, rules.eos.as_deref(), assets);
        let bos = rules.bos.as_deref().filter(|_| rules.add_bos);
        let bos = bos.and_then(|spelling| Token::find(&table.tokens, spelling));
        let (marker_ids, spellings): (_, Vec<_>) = table.markers().unzip();
        let mut matcher = AhoCorasick::builder();
        matcher.match_kind(MatchKind::LeftmostLongest);
        let markers = matcher.build(&spellings).map_err(damaged)?;
        // A few vocabularies add runs of spaces as tokens. Those are text like any other.
        let shield = Shield::new(spellings.into_iter().filter(|text| !text.trim().is_empty()));
        let encoder = Encoder(build_bpe(table, rules)?);
        if let Some(think) = &mut vocabulary.think {
            think.pad_closing(&encoder.encode("\n")?, &encoder.encode("\n\n")?);
        }
        Ok(Self { encoder, markers, marker_ids, bos, shield, vocabulary })
    }

    /// Tokenizes a rendered prompt, in which users' text is shielded.
    pub fn encode(&self, prompt: &str) -> Result<Vec<u32>, Problem> {
        let mut tokens = Vec::new();
        let mut read = 0;
        for marker in self.markers.find_iter(prompt) {
            tokens.extend(self.encoder.encode(&shield::reveal(&prompt[read..marker.start()]))?);
            tokens.push(self.marker_ids[marker.pattern()]);
            read = marker.end();
        }
        tokens.extend(self.encoder.encode(&shield::reveal(&prompt[read..]))?);
        if let Some(bos) = self.bos.filter(|bos| tokens.first() != Some(bos)) {
            tokens.insert(0, bos);
        }
        Ok(tokens)
    }

    pub fn shield(&self) -> &Shield {
        &self.shield
    }

    pub fn vocabulary(&self) -> &Vocabulary {
        &self.vocabulary
    }
}

impl Encoder {
    pub fn new(assets: &TextAssets) -> Result<Self, Problem> {
        build_bpe(Table::read(assets)?, Rules::read(&assets.tokenizer)?).map(Self)
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>, Problem> {
        let mut tokens = Vec::new();
        self.0.encode_into(text, &EncodeOptions::no_specials(), &mut tokens).map_err(damaged)?;
        Ok(tokens.into_iter().map(u32::from).collect())
    }
}

impl Rules {
    pub fn read(assets: &TokenizerAssets) -> Result<Self, Problem> {
        match assets {
            TokenizerAssets::Gguf(keys) => gguf::rules(keys),
            TokenizerAssets::Json { tokenizer, config } => json::rules(tokenizer, config),
        }
    }
}

impl Table {
    fn read(assets: &TextAssets) -> Result<Self, Problem> {
        let mut table = match &assets.tokenizer {
            TokenizerAssets::Gguf(keys) => gguf::table(keys)?,
            TokenizerAssets::Json { tokenizer, .. } => json::table(tokenizer)?,
        };
        table.fit_to(assets.rows)?;
        Ok(table)
    }

    /// Drops markers that have no row of the embedding, and the padding at the end.
    fn fit_to(&mut self, rows: u32) -> Result<(), Problem> {
        if self.tokens.iter().skip(rows as usize).any(|token| token.kind == Kind::Ordinary) {
            return Err(damaged(format_args!("it has more tokens than the model's {rows}")));
        }
        self.tokens.truncate(rows as usize);
        while self.tokens.pop_if(|token| token.kind == Kind::Padding).is_some() {}
        if !self.tokens.iter().any(|token| token.kind == Kind::Ordinary) {
            return Err(damaged("it has no ordinary tokens"));
        }
        Ok(())
    }

    fn markers(&self) -> impl Iterator<Item = (u32, &str)> {
        let markers = (0..).zip(&self.tokens).filter(|(_, token)| token.is_marker());
        markers.map(|(id, token)| (id, token.spelling.as_str()))
    }
}

impl Token {
    pub fn find(tokens: &[Self], spelling: &str) -> Option<u32> {
        Some(tokens.iter().rposition(|token| token.spelling == spelling)? as u32)
    }

    pub fn is_marker(&self) -> bool {
        matches!(self.kind, Kind::Control | Kind::UserDefined) && !self.spelling.is_empty()
    }
}

fn build_bpe(table: Table, rules: Rules) -> Result<tokenizers::Tokenizer, Problem> {
    let mut config = BpeConfig::default();
    config.byte_level = true;
    config.ignore_merges = rules.ignore_merges;
    config.vocab.reserve(table.tokens.len());
    let mut others = HashSet::new();
    for (id, Token { spelling, kind }) in (0..).zip(table.tokens) {
        if kind == Kind::Ordinary && !spelling.is_empty() {
            config.vocab.insert(spelling, id);
        } else {
            others.insert(spelling);
        }
    }
    others.retain(|spelling| !config.vocab.contains_key(spelling));
    config.merges = table.merges;
    config.merges.retain(|(left, right)| {
        let joined = [left.as_str(), right].concat();
        ![left, right, &joined].into_iter().any(|spelling| others.contains(spelling))
    });
    Ok(tokenizers::Tokenizer::from_parts(
        AddedVocabulary::new(),
        rules.nfc.then_some(Normalizer::NFC(NFC)).into_iter().collect(),
        None,
        PreTokenizer::Sequence(Sequence::new(rules.splits)),
        Model::BPE(BPE::from_config(config).map_err(damaged)?),
        PostProcessor::default(),
        None,
        BTreeMap::new(),
        None,
        None,
    ))
}

/// Only patterns that the library has a linear-time splitter for are accepted.
fn split_by(pattern: &str) -> Result<PreTokenizer, Problem> {
    let regex = SplitPattern::Regex(RegexPattern::new(pattern.into(), RegexSyntax::Oniguruma));
    let split = Split::new(regex, SplitDelimiterBehavior::Isolated, false);
    split.map(PreTokenizer::Split).map_err(|_| unsupported("pre-tokenizer pattern", pattern))
}

/// A merge written as `left right`.
fn parse_merge(merge: &str) -> Result<(String, String), Problem> {
    let pair = merge.split_once(' ').map(|(left, right)| (left.into(), right.into()));
    pair.ok_or_else(|| damaged(format_args!("the merge `{merge}` is no pair")))
}

fn unsupported(what: &str, name: impl Display) -> Problem {
    let message = format!(
        "This model's {what} `{name}` is not supported: \
         choose a model with a byte-level BPE tokenizer, such as those of the catalogue."
    );
    Problem::new(Code::ModelUnsupported, message)
}

fn damaged(cause: impl Display) -> Problem {
    let message = format!("This model's tokenizer is damaged ({cause}): download it again.");
    Problem::new(Code::ModelDamaged, message)
}
