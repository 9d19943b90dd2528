//! A tokenizer as `tokenizer.json` and `tokenizer_config.json` give it.

use std::collections::HashMap;

use bitcannon::regexes::GPT2;
use pooled_protocol::problem::Problem;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokenizers::pipeline::PreTokenizer;
use tokenizers::pre_tokenizers::Digits;

use super::{Kind, Rules, Table, Token, damaged, parse_merge, split_by, unsupported};

/// Ids may leave gaps, but a table is never sized by an id that is merely claimed.
const MAX_UNUSED_IDS: usize = 65_536;

pub fn rules(tokenizer: &str, config: &str) -> Result<Rules, Problem> {
    let pipeline: Pipeline = parse("tokenizer.json", tokenizer)?;
    let config: Value = match config.trim() {
        "" => Value::Null,
        text => parse("tokenizer_config.json", text)?,
    };
    if let Some(other) = pipeline.model.r#type.filter(|name| name != "BPE") {
        return Err(unsupported("tokenizer model", other));
    }
    Ok(Rules {
        splits: splits(&pipeline.pre_tokenizer)?,
        nfc: is_nfc(&pipeline.normalizer)?,
        ignore_merges: pipeline.model.ignore_merges == Some(true),
        add_bos: config["add_bos_token"] == true,
        bos: token_text(&config["bos_token"]),
        eos: token_text(&config["eos_token"]),
        chat_template: chat_template(&config["chat_template"]),
    })
}

pub fn table(tokenizer: &str) -> Result<Table, Problem> {
    let Tables { model, added_tokens } = parse("tokenizer.json", tokenizer)?;
    let added_tokens = added_tokens.unwrap_or_default();
    let most = model.vocab.len() + added_tokens.len() + MAX_UNUSED_IDS;
    let ordinary = model.vocab.into_iter().map(|(spelling, id)| (id, spelling, Kind::Ordinary));
    let added = added_tokens.into_iter().map(|token| {
        (token.id, token.content, if token.special { Kind::Control } else { Kind::UserDefined })
    });
    let mut tokens = Vec::new();
    for (id, spelling, kind) in ordinary.chain(added) {
        if id >= most {
            return Err(damaged(format_args!("`{spelling}` has the id {id}, far past the others")));
        }
        tokens.resize(tokens.len().max(id + 1), Token::default());
        tokens[id] = Token { spelling, kind };
    }
    let merges = model.merges.into_iter().map(|merge| match merge {
        Merge::Joined(text) => parse_merge(&text),
        Merge::Pair(left, right) => Ok((left, right)),
    });
    Ok(Table { tokens, merges: merges.collect::<Result<_, _>>()? })
}

/// `tokenizer.json` without its tables.
#[derive(Deserialize)]
struct Pipeline {
    #[serde(default)]
    normalizer: Value,
    #[serde(default)]
    pre_tokenizer: Value,
    model: ModelSettings,
}

#[derive(Deserialize)]
struct ModelSettings {
    r#type: Option<String>,
    ignore_merges: Option<bool>,
}

#[derive(Deserialize)]
struct Tables {
    added_tokens: Option<Vec<AddedToken>>,
    model: ModelTables,
}

#[derive(Deserialize)]
struct AddedToken {
    id: usize,
    content: String,
    #[serde(default)]
    special: bool,
}

#[derive(Deserialize)]
struct ModelTables {
    vocab: HashMap<String, usize>,
    merges: Vec<Merge>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Merge {
    Pair(String, String),
    Joined(String),
}

fn parse<T: DeserializeOwned>(file: &str, text: &str) -> Result<T, Problem> {
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| damaged(format_args!("{file}: {error}")))
}

fn is_nfc(normalizer: &Value) -> Result<bool, Problem> {
    let steps = steps(normalizer, "normalizers");
    match steps.iter().find(|step| step["type"] != "NFC") {
        Some(other) => Err(unsupported("normalizer", type_of(other))),
        None => Ok(!steps.is_empty()),
    }
}

/// Any number of splits, then the step that spells bytes, which may split too.
fn splits(pre_tokenizer: &Value) -> Result<Vec<PreTokenizer>, Problem> {
    let Some((last, before)) = steps(pre_tokenizer, "pretokenizers").split_last() else {
        return Err(unsupported("pre-tokenizer", "none"));
    };
    if last["type"] != "ByteLevel" {
        return Err(unsupported("last pre-tokenizer", type_of(last)));
    }
    if last["add_prefix_space"] == true {
        return Err(unsupported("pre-tokenizer option", "add_prefix_space"));
    }
    let own = (last["use_regex"] != false).then(|| split_by(GPT2));
    before.iter().map(split).chain(own).collect()
}

fn split(step: &Value) -> Result<PreTokenizer, Problem> {
    // Removing all but the matches isolates them too, since these patterns match every character.
    let isolates = step["behavior"] == if step["invert"] == true { "Removed" } else { "Isolated" };
    match (type_of(step), step["pattern"]["Regex"].as_str()) {
        ("Digits", _) => Ok(PreTokenizer::Digits(Digits::new(step["individual_digits"] == true))),
        ("Split", Some(pattern)) if isolates => split_by(pattern),
        (other, _) => Err(unsupported("pre-tokenizer", other)),
    }
}

/// A component is absent, a single step, or a sequence that lists its steps under `key`.
fn steps<'a>(component: &'a Value, key: &str) -> &'a [Value] {
    match &component[key] {
        Value::Array(steps) => steps,
        _ if component.is_null() => &[],
        _ => std::slice::from_ref(component),
    }
}

fn type_of(step: &Value) -> &str {
    step["type"].as_str().unwrap_or("untyped")
}

/// A token is its text, or an object that holds it.
fn token_text(token: &Value) -> Option<String> {
    token.as_str().or(token["content"].as_str()).map(String::from)
}

/// A template is its text, or a list of named ones.
fn chat_template(field: &Value) -> Option<String> {
    let template = match field {
        Value::Array(named) => {
            &named.iter().find(|entry| entry["name"] == "default").or(named.first())?["template"]
        }
        single => single,
    };
    template.as_str().map(String::from)
}
