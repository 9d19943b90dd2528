//! Which of a folder's files make up a model, on a hub or on a disk.

use pooled_protocol::problem::{Code, Problem};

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
    let chosen: Vec<String> = chosen.into_iter().map(Into::into).collect();
    files.retain(|file| chosen.iter().any(|name| name == name_of(file)));
    Ok(files)
}

fn choose<'a>(names: &[&'a str], wanted: Option<&'a str>) -> Result<Vec<&'a str>, String> {
    let ggufs: Vec<_> = names.iter().copied().filter(|name| name.ends_with(".gguf")).collect();
    let has_safetensors = names.iter().any(|name| is_checkpoint(name));
    match (wanted, &ggufs[..]) {
        (Some(file), _) if !names.contains(&file) => {
            let others = if ggufs.is_empty() {
                String::new()
            } else {
                format!(" It has {}.", ggufs.join(", "))
            };
            Err(format!("has no file {file}: check the name.{others}"))
        }
        (Some(file), _) if !is_checkpoint(file) => Ok(vec![file]),
        _ if has_safetensors => safetensors(names),
        (_, [only]) => Ok(vec![only]),
        (_, []) => {
            Err("holds neither a .gguf file nor model.safetensors: pick another model.".into())
        }
        (_, several) => {
            Err(format!("holds several models: add one of {} to its name.", several.join(", ")))
        }
    }
}

fn safetensors<'a>(names: &[&'a str]) -> Result<Vec<&'a str>, String> {
    if let Some(missing) = BESIDE_SAFETENSORS.iter().find(|name| !names.contains(name)) {
        return Err(format!("lacks {missing}, which must lie beside the weights: add it."));
    }
    let belongs =
        |name: &&str| is_checkpoint(name) || BESIDE_SAFETENSORS.contains(name) || *name == TEMPLATE;
    Ok(names.iter().copied().filter(belongs).collect())
}

/// `model.safetensors` or one of its shards.
fn is_checkpoint(name: &str) -> bool {
    name.starts_with("model") && name.ends_with(".safetensors")
}
