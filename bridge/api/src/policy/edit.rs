//! Adds and removes keys by whole lines, so that the rest of a file stays as its owner wrote it.

use std::ops::Range;

use toml_edit::{Document, Value};

use super::text::Text;
use super::{KeyHash, Mistake, Policy, Surface, plain_name, read};

const FIRST_PLAN: &str = "default";
const STARTER: &str = "\
# Pooled's keys, workspaces and plans. A running bridge picks up changes.
# Each line that is commented out shows its default, or an example where there is none.

# system_prompt = \"Answer in English.\"   # none by default; never shown to callers
# shared_concurrency = 8                 # requests at once, over all workspaces
";
const PLAN_FIELDS: &str = "\
# priority = 0                           # higher leaves the queue sooner
# context_tokens = 131072                # window for browser keys
# context_tokens_api = 131072            # window for API keys of a weekly workspace
# context_tokens_api_monthly = 131072    # window for API keys of a monthly workspace
# output_tokens = 32768                  # all choices of one request together
# key_concurrency = 2
# tokens_per_minute = 200000             # for each workspace
# requests_per_minute = 60               # for each key; no limit by default
# tokens_per_week = 5000000              # for each workspace; no limit by default
# requests_per_week = 20000              # for each workspace; no limit by default
# reasoning_outside_max_tokens = false
";

pub struct NewKey<'a> {
    pub name: &'a str,
    pub surface: Surface,
    pub workspace: Option<&'a str>,
    /// For a workspace that is new.
    pub plan: Option<&'a str>,
}

pub struct Added {
    pub file: Vec<u8>,
    /// It is kept nowhere.
    pub secret: String,
    /// The plan of the key's workspace, if that had to be made.
    pub new_workspace_on: Option<String>,
}

/// An empty `file` becomes a policy that explains itself.
pub fn add_key(file: &[u8], key: &NewKey) -> Result<Added, Mistake> {
    let text = Text::decode(file)?;
    let mut toml = if text.toml.trim().is_empty() { STARTER.into() } else { text.toml.clone() };
    let before = read::policy(&toml)?;
    let name = &checked_name(key.name)?;
    if before.key_named(name).is_some() {
        let cause = format!("there is a key {name:?} already: revoke it, or pick another name");
        return Err(Mistake::new(cause));
    }
    if !toml.ends_with('\n') {
        toml.push('\n');
    }
    let (mut table, mut new_workspace_on) = (header("keys", name), None);
    if let Some(workspace) = &key.workspace.map(checked_name).transpose()? {
        new_workspace_on = ensure_workspace(&mut toml, &before, workspace, key.plan)?;
        table += &field("workspace", workspace);
    }
    let secret = format!("pooled_{}", hex::encode(pooled_protocol::random::<24>()));
    table += &field("surface", key.surface.name());
    table += &field("sha256", &hex::encode(KeyHash::of(secret.as_bytes()).0));
    toml += &table;
    read::policy(&toml)
        .map_err(|mistake| Mistake::new(format!("the key cannot be added: {}", mistake.cause)))?;
    Ok(Added { file: text.encode(&toml), secret, new_workspace_on })
}

pub fn revoke_key(file: &[u8], name: &str) -> Result<Vec<u8>, Mistake> {
    let (text, name) = (Text::decode(file)?, &plain_name(name));
    let mut wanted = read::policy(&text.toml)?;
    let Some(hash) = wanted.key_named(name).map(|key| key.hash) else {
        return Err(Mistake::new(format!(
            "there is no key {name:?}: `pooled keys list` names all"
        )));
    };
    wanted.keys.remove(&hash);
    let toml = without_key(&text.toml, name);
    if read::policy(&toml).ok() != Some(wanted) {
        let cause = format!("the key {name:?} shares its lines with more: remove it in an editor");
        return Err(Mistake::new(cause));
    }
    Ok(text.encode(&toml))
}

/// Returns the plan of a workspace that it has made.
fn ensure_workspace(
    toml: &mut String,
    policy: &Policy,
    name: &str,
    plan: Option<&str>,
) -> Result<Option<String>, Mistake> {
    let plan = plan.map(checked_name).transpose()?;
    let plan = plan.as_deref();
    if let Some(workspace) = policy.workspaces.get(name) {
        let its = &workspace.plan_name;
        if plan.is_some_and(|plan| plan != its) {
            let cause = format!("{name:?} is on the plan {its:?}: change that in an editor");
            return Err(Mistake::new(cause));
        }
        return Ok(None);
    }
    let plan = match (plan, &Vec::from_iter(policy.plans.keys())[..]) {
        (plan, []) => {
            let plan = plan.unwrap_or(FIRST_PLAN);
            *toml += &(header("plans", plan) + PLAN_FIELDS);
            plan
        }
        (Some(plan), _) => {
            read::find("plan", plan, &policy.plans).map(|_| plan).map_err(Mistake::new)?
        }
        (None, &[only]) => only.as_str(),
        (None, plans) => {
            let known = Vec::from_iter(policy.workspaces.keys());
            return Err(Mistake::new(format!(
                "there is no workspace {name:?}: name one of {known:?}, \
                 or make it with `--plan` and one of {plans:?}"
            )));
        }
    };
    *toml += &(header("workspaces", name) + &field("plan", plan));
    Ok(Some(plan.into()))
}

/// Comments on lines of their own stay.
fn without_key(toml: &str, name: &str) -> String {
    let document = Document::parse(toml).expect("it has been parsed before");
    let key = read::table(&document, "keys", name);
    let fields = key.as_table_like().into_iter().flat_map(|table| table.iter());
    let items = fields.map(|(_, field)| field).chain([key]);
    let spans = Vec::from_iter(items.filter_map(|item| item.span()));
    let (mut kept, mut start) = (String::new(), 0);
    let mut was_kept = true;
    for line in toml.split_inclusive('\n') {
        let bytes = start..start + line.len();
        let touches = |span: &Range<usize>| span.start < bytes.end && bytes.start < span.end;
        let is_kept = !spans.iter().any(touches) || line.trim_start().starts_with('#');
        if is_kept {
            kept += line;
        } else if was_kept && kept.ends_with("\n\n") {
            kept.pop();
        }
        (start, was_kept) = (bytes.end, is_kept);
    }
    kept
}

fn checked_name(written: &str) -> Result<String, Mistake> {
    match plain_name(written) {
        name if name.is_empty() => Err(Mistake::new("a name is empty")),
        name if name.contains(char::is_control) => {
            Err(Mistake::new(format!("the name {name:?} has a control character")))
        }
        name => Ok(name),
    }
}

fn header(section: &str, name: &str) -> String {
    format!("\n[{section}.{}]\n", toml_edit::Key::new(name))
}

fn field(name: &str, text: &str) -> String {
    format!("{name} = {}\n", Value::from(text))
}
