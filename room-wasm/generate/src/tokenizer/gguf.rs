//! A tokenizer as GGUF's `tokenizer.ggml.` keys give it.

use bitcannon::regexes::{CL100K, GPT2, QWEN35, TEKKEN};
use pooled_protocol::model::GgufTokenizer;
use pooled_protocol::problem::Problem;
use tokenizers::pipeline::PreTokenizer;
use tokenizers::pre_tokenizers::Digits;

use super::{Kind, Rules, Table, Token, damaged, parse_merge, split_by, unsupported};

const QWEN2: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

pub fn rules(keys: &GgufTokenizer) -> Result<Rules, Problem> {
    if keys.model != "gpt2" {
        return Err(unsupported("tokenizer model", &keys.model));
    }
    let spelling = |id: Option<u32>| keys.tokens.get(id? as usize).cloned();
    let plain = Rules {
        nfc: false,
        splits: Vec::new(),
        ignore_merges: false,
        add_bos: keys.add_bos,
        bos: spelling(keys.bos),
        eos: spelling(keys.eos),
        chat_template: None,
    };
    // The file holds only a name. NFC is from the models' own `tokenizer.json`.
    Ok(match keys.pre.as_str() {
        "gpt-2" => Rules { splits: vec![split_by(GPT2)?], ..plain },
        "smollm" | "starcoder" | "refact" => {
            let digits = PreTokenizer::Digits(Digits::new(true));
            Rules { splits: vec![digits, split_by(GPT2)?], ..plain }
        }
        "qwen2" => Rules { splits: vec![split_by(QWEN2)?], nfc: true, ..plain },
        "qwen35" => Rules { splits: vec![split_by(QWEN35)?], nfc: true, ..plain },
        "llama-bpe" | "llama3" | "llama-v3" | "falcon3" => {
            Rules { splits: vec![split_by(CL100K)?], ignore_merges: true, ..plain }
        }
        "dbrx" | "smaug-bpe" => Rules { splits: vec![split_by(CL100K)?], ..plain },
        "tekken" => Rules { splits: vec![split_by(TEKKEN)?], ignore_merges: true, ..plain },
        "" => return Err(unsupported("pre-tokenizer", "default")),
        other => return Err(unsupported("pre-tokenizer", other)),
    })
}

pub fn table(keys: &GgufTokenizer) -> Result<Table, Problem> {
    let (tokens, types) = (keys.tokens.len(), keys.token_types.len());
    if tokens != types {
        return Err(damaged(format_args!("it has {tokens} tokens and {types} token types")));
    }
    let token =
        |(spelling, &code): (&String, _)| Token { spelling: spelling.clone(), kind: kind(code) };
    Ok(Table {
        tokens: keys.tokens.iter().zip(&keys.token_types).map(token).collect(),
        merges: keys.merges.iter().map(|merge| parse_merge(merge)).collect::<Result<_, _>>()?,
    })
}

fn kind(code: u8) -> Kind {
    match code {
        2 | 3 => Kind::Control,
        4 => Kind::UserDefined,
        5 => Kind::Padding,
        _ => Kind::Ordinary,
    }
}
