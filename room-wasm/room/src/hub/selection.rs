//! Which of a folder's files make up a model, on a hub or on a disk.

use std::collections::BTreeSet;

use pooled_engine::PartName;
use pooled_protocol::problem::{Code, Problem};

const WHOLE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";
const BESIDE_SAFETENSORS: [&str; 3] = ["config.json", "tokenizer.json", "tokenizer_config.json"];
const TEMPLATE: &str = "chat_template.jinja";

/// Keeps the model's files. `wanted` is the one that the user named; `place` is for messages.
pub fn select<T>(
    mut files: Vec<T>,
    name_of: impl Fn(&T) -> &str,
    wanted: Option<&str>,
    place: &str,
) -> Result<Vec<T>, Problem> {
    files.sort_by(|a, b| name_of(a).cmp(name_of(b)));
    let names: Vec<&str> = files.iter().map(&name_of).collect();
    let chosen = choose(&names, wanted)
        .map_err(|cause| Problem::new(Code::ModelMissing, format!("{place} {cause}")))?;
    files.retain(|file| chosen.contains(name_of(file)));
    Ok(files)
}

/// `names` are sorted.
fn choose(names: &[&str], wanted: Option<&str>) -> Result<BTreeSet<String>, String> {
    let ggufs = gguf_models(names);
    let has_safetensors = names.iter().any(|name| is_checkpoint(name, names));
    match (wanted, &ggufs[..]) {
        (Some(file), _) if !names.contains(&file) => {
            let others = if ggufs.is_empty() {
                String::new()
            } else {
                format!(" It has {}.", ggufs.join(", "))
            };
            Err(format!("has no file {file}: check the name.{others}"))
        }
        (Some(file), _) if file != INDEX && !is_checkpoint(file, names) => all_parts(file, names),
        _ if has_safetensors => safetensors(names),
        (_, [only]) => all_parts(only, names),
        (_, []) => {
            Err("holds neither a .gguf file nor model.safetensors: pick another model.".into())
        }
        (_, several) => {
            Err(format!("holds several models: add one of {} to its name.", several.join(", ")))
        }
    }
}

/// A name for each: of a split one, its first part. A vision projector is no model.
fn gguf_models(names: &[&str]) -> Vec<String> {
    let ggufs = names.iter().filter(|name| name.ends_with(".gguf") && !name.starts_with("mmproj"));
    BTreeSet::from_iter(ggufs.map(|name| PartName::first_of(name))).into_iter().collect()
}

fn all_parts(file: &str, names: &[&str]) -> Result<BTreeSet<String>, String> {
    let Some(part) = PartName::parse(file) else { return Ok([file.into()].into()) };
    let present = |name: String| match names.binary_search(&name.as_str()) {
        Ok(_) => Ok(name),
        Err(_) => Err(format!("lacks {name}, one of the model's {} parts: add it.", part.count)),
    };
    part.all().map(present).collect()
}

/// As in transformers, one whole file comes before shards. The engine reads their index.
fn safetensors(names: &[&str]) -> Result<BTreeSet<String>, String> {
    if let Some(missing) = BESIDE_SAFETENSORS.iter().find(|name| !names.contains(name)) {
        return Err(format!("lacks {missing}, which must lie beside the weights: add it."));
    }
    let is_whole = names.contains(&WHOLE);
    let is_weights = |name: &str| {
        if is_whole { name == WHOLE } else { name == INDEX || is_checkpoint(name, names) }
    };
    let belongs =
        |name: &str| is_weights(name) || BESIDE_SAFETENSORS.contains(&name) || name == TEMPLATE;
    Ok(names.iter().filter(|name| belongs(name)).map(|&name| name.into()).collect())
}

/// `model.safetensors`, or what may be a shard of it. An index is free to name its shards.
fn is_checkpoint(name: &str, names: &[&str]) -> bool {
    let is_indexed = || name.contains("-of-") && names.binary_search(&INDEX).is_ok();
    name.ends_with(".safetensors") && (name.starts_with("model") || is_indexed())
}
