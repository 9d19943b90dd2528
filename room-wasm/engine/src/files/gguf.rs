//! A GGUF file's header: its keys, its tokenizer and where its tensors are.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use gguf_rs_lib::error::GGUFError;
use gguf_rs_lib::format::header::{GGUFHeader, TensorInfo};
use gguf_rs_lib::format::metadata::{Metadata, MetadataValue};
use gguf_rs_lib::format::types::GGUFTensorType;
use pooled_protocol::model::{GgufTokenizer, TextAssets, TokenizerAssets};
use pooled_protocol::options::Quant;
use pooled_protocol::problem::Problem;

use super::refusal::{damaged, unsupported};
use super::split::Split;
use super::{Checkpoint, MAX_SMALL_FILE, Stored, not_a_model, read};
use crate::architecture::{Architecture, Config, layer_of};
use crate::graph::{Pairs, Rope, WeightType};
use crate::source::{FileInfo, Source};

/// A header does not state its length, so it is read in steps that grow fourfold. Qwen3's takes two.
const FIRST_READ: u64 = 2 << 20;
/// Of the parts of a split model.
const HEADERS_AT_ONCE: usize = 4;

/// `parts` are the model's files, in order.
pub async fn open(source: &impl Source, parts: &[usize]) -> Result<Checkpoint, Problem> {
    let files = source.files();
    let Part { mut keys, split, mut infos } = read_part(source, parts, 0, None).await?;
    let architecture = Architecture::named(&keys.required("general.architecture", text)?)?;
    keys.refuse_extensions(architecture)?;
    let others = stream::iter(1..parts.len()).map(|at| read_part(source, parts, at, Some(split)));
    let others: Vec<Part> = others.buffered(HEADERS_AT_ONCE).try_collect().await?;
    infos.extend(others.into_iter().flat_map(|part| part.infos));
    let (drafts, total) = (keys.draft_layers(architecture)?, infos.len());
    let (mut tensors, mut draft_tensors) = Default::default();
    for (info, file, data) in infos {
        let draft = layer_of(&info.name).filter(|layer| drafts.contains(layer));
        // A draft layer only guesses, so no fault of its own refuses the model. One is enough.
        match (stored(info, file, data), draft) {
            (stored, None) => stored?.add_to(&mut tensors, files)?,
            (Ok(stored), Some(layer)) if layer == drafts.start => {
                stored.add_to(&mut draft_tensors, files)?
            }
            (_, Some(_)) => {}
        }
    }
    split.check_total(keys.file, total)?;
    let config = keys.config(architecture, drafts.start, &tensors)?;
    let text = keys.text(config.vocabulary as u32)?;
    Ok(Checkpoint { config, tensors, draft_tensors, text, quant: Quant::None })
}

struct Part<'a> {
    keys: Keys<'a>,
    split: Split,
    /// Each with its file, and where its offset counts from.
    infos: Vec<(TensorInfo, usize, u64)>,
}

async fn read_part<'a>(
    source: &'a impl Source,
    parts: &[usize],
    index: usize,
    first: Option<Split>,
) -> Result<Part<'a>, Problem> {
    let file = parts[index];
    let Header { metadata, infos, data } = read_header(source, file).await?;
    let mut keys = Keys { metadata, file: &source.files()[file].name };
    let split = Split::read(&mut keys)?;
    split.check(keys.file, [index + 1, parts.len()], first.unwrap_or(split))?;
    Ok(Part { keys, split, infos: infos.into_iter().map(|info| (info, file, data)).collect() })
}

struct Header {
    metadata: Metadata,
    infos: Vec<TensorInfo>,
    /// Where the tensors' offsets count from.
    data: u64,
}

async fn read_header(source: &impl Source, file: usize) -> Result<Header, Problem> {
    let FileInfo { name, size } = &source.files()[file];
    let (mut bytes, mut length) = (Vec::new(), FIRST_READ);
    loop {
        bytes.extend(read(source, file, bytes.len() as u64..length.min(*size)).await?);
        if !b"GGUF".starts_with(&bytes[..bytes.len().min(4)]) {
            return Err(not_a_model(name, "GGUF", &bytes));
        }
        return match parse_header(&bytes) {
            Ok(header) => Ok(header),
            Err(GGUFError::Io(_)) if length >= *size => Err(damaged(
                name,
                format_args!("is truncated: its {size} bytes end within the header"),
            )),
            Err(GGUFError::Io(_)) if length >= MAX_SMALL_FILE => {
                Err(damaged(name, "has an endless header"))
            }
            Err(GGUFError::Io(_)) => {
                length *= 4;
                continue;
            }
            Err(GGUFError::UnsupportedVersion(version)) => {
                Err(unsupported(format_args!("GGUF version {version}")))
            }
            Err(error) => Err(damaged(name, format_args!("has a malformed header ({error})"))),
        };
    }
}

fn parse_header(bytes: &[u8]) -> Result<Header, GGUFError> {
    let mut rest = bytes;
    let counts = GGUFHeader::read_from(&mut rest)?;
    counts.validate_comprehensive()?;
    let metadata = Metadata::read_from(&mut rest, counts.metadata_kv_count)?;
    let infos = (0..counts.tensor_count)
        .map(|_| TensorInfo::read_from(&mut rest))
        .collect::<Result<_, _>>()?;
    let length = (bytes.len() - rest.len()) as u64;
    let data = length.next_multiple_of(metadata.tensor_alignment()? as u64);
    Ok(Header { metadata, infos, data })
}

fn stored(info: TensorInfo, file: usize, data: u64) -> Result<Stored, Problem> {
    let TensorInfo { name, dimensions: mut shape, tensor_type: id, offset, .. } = info;
    let Some(weight_type) = WeightType::ALL.into_iter().find(|known| known.ggml_id() == id) else {
        let label = GGUFTensorType::from_u32(id).map_or(id.to_string(), |kind| kind.name().into());
        return Err(unsupported(format_args!("the tensor type {label} (in `{name}`)")));
    };
    shape.reverse();
    Ok(Stored { name, shape, weight_type, file, offset: data.saturating_add(offset) })
}

pub(super) struct Keys<'a> {
    metadata: Metadata,
    pub file: &'a str,
}

impl Keys<'_> {
    /// Keys that change the maths without adding a tensor.
    fn refuse_extensions(&mut self, architecture: Architecture) -> Result<(), Problem> {
        let key = |key| format!("{}.{key}", architecture.name());
        let scaling = self.optional(&key("rope.scaling.type"), text)?;
        let factor = self.optional(&key("rope.scaling.factor"), number)?;
        let factor = factor.or(self.optional(&key("rope.scale_linear"), number)?);
        let linear =
            factor.is_some_and(|factor| factor != 0.0 && factor != 1.0).then(|| "linear".into());
        if let Some(kind) = scaling.or(linear).filter(|kind| kind != "none") {
            return Err(unsupported(format_args!("`{kind}` RoPE scaling (`rope.scaling`)")));
        }
        let experts = (architecture != Architecture::Qwen35Moe).then_some("expert_count");
        for feature in ["attention.sliding_window"].into_iter().chain(experts) {
            if let Some(1..) = self.optional(&key(feature), count)? {
                return Err(unsupported(format_args!("`{}`", key(feature))));
            }
        }
        Ok(())
    }

    fn config(
        &mut self,
        architecture: Architecture,
        layers: usize,
        tensors: &BTreeMap<String, Stored>,
    ) -> Result<Config, Problem> {
        let (ffn_width, mixture) = self.feed_forward(architecture)?;
        let key = |key| format!("{}.{key}", architecture.name());
        let embedding = tensors.get("token_embd.weight").and_then(|table| table.shape.first());
        let vocabulary =
            embedding.ok_or_else(|| damaged(self.file, "lacks the tensor `token_embd.weight`"))?;
        let width = self.required(&key("embedding_length"), count)?;
        let heads = self.required(&key("attention.head_count"), count)?;
        let head_size =
            self.optional(&key("attention.key_length"), count)?.unwrap_or(width / heads.max(1));
        let rope = Rope {
            base: self.optional(&key("rope.freq_base"), number)?.unwrap_or(10_000.0),
            size: self.optional(&key("rope.dimension_count"), count)?.unwrap_or(head_size),
            // The converter reorders the rows of a llama's queries and keys.
            pairs: if architecture == Architecture::Llama {
                Pairs::Adjacent
            } else {
                Pairs::Halves
            },
        };
        Ok(Config {
            architecture,
            layers,
            width,
            ffn_width,
            heads,
            kv_heads: self.optional(&key("attention.head_count_kv"), count)?.unwrap_or(heads),
            head_size,
            rope,
            epsilon: self.required(&key("attention.layer_norm_rms_epsilon"), number)?,
            vocabulary: usize::try_from(*vocabulary).unwrap_or(usize::MAX),
            tied_head: !tensors.contains_key("output.weight"),
            max_context: self.required(&key("context_length"), count)?,
            recurrence: self.recurrence(architecture, layers)?,
            mixture,
            draft: false,
        })
    }

    fn text(&mut self, rows: u32) -> Result<TextAssets, Problem> {
        let id = |value| count(value)?.try_into().ok();
        let tokens = self.required("tokenizer.ggml.tokens", |value| list(value, text))?;
        let types = |value| list(value, |kind| count(kind)?.try_into().ok());
        let tokenizer = GgufTokenizer {
            model: self.required("tokenizer.ggml.model", text)?,
            pre: self.optional("tokenizer.ggml.pre", text)?.unwrap_or("default".into()),
            token_types: self
                .optional("tokenizer.ggml.token_type", types)?
                .unwrap_or_else(|| vec![1; tokens.len()]),
            tokens,
            merges: self
                .optional("tokenizer.ggml.merges", |value| list(value, text))?
                .unwrap_or_default(),
            bos: self.optional("tokenizer.ggml.bos_token_id", id)?,
            eos: self.optional("tokenizer.ggml.eos_token_id", id)?,
            add_bos: self
                .optional("tokenizer.ggml.add_bos_token", |value| value.as_bool())?
                .unwrap_or(false),
        };
        let chat_template = self.optional("tokenizer.chat_template", text)?;
        Ok(TextAssets { tokenizer: TokenizerAssets::Gguf(tokenizer), chat_template, rows })
    }

    pub(super) fn required<T>(
        &mut self,
        key: &str,
        convert: impl Fn(MetadataValue) -> Option<T>,
    ) -> Result<T, Problem> {
        self.optional(key, convert)?
            .ok_or_else(|| damaged(self.file, format_args!("lacks the key `{key}`")))
    }

    pub(super) fn optional<T>(
        &mut self,
        key: &str,
        convert: impl Fn(MetadataValue) -> Option<T>,
    ) -> Result<Option<T>, Problem> {
        let unreadable = || unsupported(format_args!("an unusual kind of value in `{key}`"));
        self.metadata.remove(key).map(|value| convert(value).ok_or_else(unreadable)).transpose()
    }
}

pub(super) fn count(value: MetadataValue) -> Option<usize> {
    value.as_u64().or_else(|| value.as_i64()?.try_into().ok())?.try_into().ok()
}

fn number(value: MetadataValue) -> Option<f32> {
    value.as_f64().map(|x| x as f32).or_else(|| count(value).map(|n| n as f32))
}

fn text(value: MetadataValue) -> Option<String> {
    if let MetadataValue::String(text) = value { Some(text) } else { None }
}

pub(super) fn list<T>(
    value: MetadataValue,
    item: impl Fn(MetadataValue) -> Option<T>,
) -> Option<Vec<T>> {
    let MetadataValue::Array(array) = value else { return None };
    array.values.into_iter().map(item).collect()
}
