//! Reads what a model's files say of themselves, without reading weights.

mod gguf;
mod hub_config;
mod hybrid_keys;
pub mod parts;
pub mod refusal;
pub mod safetensors;
mod shards;
mod split;

use std::collections::BTreeMap;
use std::ops::Range;

use pooled_protocol::model::TextAssets;
use pooled_protocol::options::Quant;
use pooled_protocol::problem::{Code, Problem};

use self::refusal::{damaged, missing, truncated, unsupported};
use crate::architecture::{Blueprint, Config, Weight};
use crate::graph::WeightType;
use crate::source::{FileInfo, Source};

/// The most that a header, a configuration or a tokenizer may take. Real ones stay under 35 MB.
const MAX_SMALL_FILE: u64 = 128 << 20;

/// A model's files, whatever their format.
pub struct Checkpoint {
    pub config: Config,
    /// By GGUF's names.
    pub tensors: BTreeMap<String, Stored>,
    /// Those of a draft layer, which may be in any state.
    draft_tensors: BTreeMap<String, Stored>,
    pub text: TextAssets,
    /// What the matrices become at load.
    pub quant: Quant,
}

/// A tensor in a file.
#[derive(Debug, Clone)]
pub struct Stored {
    /// As the file spells it.
    pub name: String,
    /// The outermost first.
    pub shape: Vec<u64>,
    pub weight_type: WeightType,
    pub file: usize,
    pub offset: u64,
}

impl Checkpoint {
    pub async fn open(source: &impl Source, quant: Quant) -> Result<Self, Problem> {
        let files = source.files();
        let ending =
            |end| (0..files.len()).filter(move |&n| files[n].name.to_lowercase().ends_with(end));
        let ggufs: Vec<_> = ending(".gguf").collect();
        match ggufs[..] {
            [_, ..] => gguf::open(source, &split::model_files(files, &ggufs)?).await,
            [] if ending(".safetensors").next().is_some() => safetensors::open(source, quant).await,
            // Some tools store a GGUF file under its hash.
            [] if files.len() == 1 && ending(".json").next().is_none() => {
                gguf::open(source, &[0]).await
            }
            [] => Err(missing("weights")),
        }
    }

    /// Checks the sizes and the tensors, and takes in the draft layer if that can be run.
    pub fn check(&mut self, files: &[FileInfo]) -> Result<(), Problem> {
        self.config.check()?;
        let trunk = self.config.describe(0..self.config.layers, true);
        // The draft layer's `h` is kept and rolled back as a part of the trunk's recurrent state.
        let draft = trunk.graph.state_bytes() > 0;
        check_tensors(&self.tensors, trunk, files)?;
        let mut layer = self.config.describe(0..0, false);
        Config { draft, ..self.config.clone() }.describe_draft(&mut layer);
        if draft && check_tensors(&self.draft_tensors, layer, files).is_ok() {
            self.config.draft = true;
            self.tensors.append(&mut self.draft_tensors);
        }
        Ok(())
    }
}

/// Checks that `tensors` are exactly the blueprint's weights, in their shapes and in full.
fn check_tensors(
    tensors: &BTreeMap<String, Stored>,
    mut blueprint: Blueprint,
    files: &[FileInfo],
) -> Result<(), Problem> {
    blueprint.stack_as_in(tensors);
    let weights = &blueprint.weights;
    let mut unused: BTreeMap<_, _> = tensors.iter().collect();
    let found: Vec<_> = weights.iter().map(|weight| unused.remove(&weight.name)).collect();
    if let Some(stored) = unused.values().next() {
        return Err(unsupported(format_args!("the tensor `{}`", stored.name)));
    }
    let mut ends = vec![0; files.len()];
    for (weight, stored) in weights.iter().zip(found) {
        let lacks = || damaged("The model", format_args!("lacks the tensor `{}`", weight.name));
        let stored = stored.ok_or_else(lacks)?;
        stored.check_shape(weight, &files[stored.file].name)?;
        ends[stored.file] = ends[stored.file].max(stored.rows(0..weight.rows).end);
    }
    let short = files.iter().zip(ends).find(|(file, end)| file.size < *end);
    short.map_or(Ok(()), |(file, end)| Err(truncated(&file.name, file.size, end)))
}

impl Stored {
    /// Where these rows lie in the file. The shape has been checked.
    pub fn rows(&self, rows: Range<usize>) -> Range<u64> {
        let columns = self.shape[self.shape.len() - 1];
        let row = self.weight_type.bytes(columns as usize) as u64;
        let at = |index: usize| self.offset.saturating_add(index as u64 * row);
        at(rows.start)..at(rows.end)
    }

    /// Files it under its own name, which must be new.
    fn add_to(
        self,
        tensors: &mut BTreeMap<String, Self>,
        files: &[FileInfo],
    ) -> Result<(), Problem> {
        let file = self.file;
        let Some(Self { name, file: other, .. }) = tensors.insert(self.name.clone(), self) else {
            return Ok(());
        };
        let fault = if other == file {
            format!("has two tensors named `{name}`")
        } else {
            format!("repeats the tensor `{name}` of {}", files[other].name)
        };
        Err(damaged(&files[file].name, fault))
    }

    fn check_shape(&self, weight: &Weight, file: &str) -> Result<(), Problem> {
        let (Self { name, shape, .. }, expected) = (self, weight.shape());
        if weight.has_shape(shape) {
            return Ok(());
        }
        Err(damaged(
            file,
            format_args!("gives `{name}` the shape {shape:?}, but its model needs {expected:?}"),
        ))
    }
}

/// Reads exactly `range`, or says that the file ends before it.
pub async fn read(
    source: &impl Source,
    file: usize,
    range: Range<u64>,
) -> Result<Vec<u8>, Problem> {
    let FileInfo { name, size } = source.files().get(file).ok_or_else(|| missing("weights"))?;
    if range.end > *size {
        return Err(truncated(name, *size, range.end));
    }
    let bytes =
        if range.is_empty() { Vec::new() } else { source.read(file, range.clone()).await? };
    match range.start + bytes.len() as u64 {
        end if end == range.end => Ok(bytes),
        end => Err(truncated(name, end, range.end)),
    }
}

/// Says what a file that should hold weights holds, given its first bytes.
fn not_a_model(file: &str, format: &str, start: &[u8]) -> Problem {
    let hint = if start.starts_with(b"version https://git-lfs") {
        " but a Git LFS pointer"
    } else if start.trim_ascii_start().starts_with(b"<") {
        " but a web page"
    } else {
        ""
    };
    let message = format!("{file} is not a {format} file{hint}: download the model's own file.");
    Problem::new(Code::ModelDamaged, message)
}
