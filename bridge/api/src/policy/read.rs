//! From TOML to a policy in which every name leads somewhere.

use std::collections::BTreeMap;
use std::sync::Arc;

use toml_edit::{Document, Item};

use super::fields::{FileFields, KeyFields, WorkspaceFields};
use super::{Key, KeyHash, Mistake, Plan, Policy, Surface, Workspace, plain_name};

const DEFAULT_SHARED_CONCURRENCY: u64 = 8;

pub fn policy(toml: &str) -> Result<Policy, Mistake> {
    // An editor that saves in place empties the file first, which must not revoke every key.
    if toml.trim().is_empty() {
        return Err(Mistake::new("it is empty: `pooled keys add` starts a policy"));
    }
    let fields: FileFields = toml_edit::de::from_str(toml).map_err(|error| {
        let at = error.span().map_or(0, |span| span.start);
        Mistake::at(toml.as_bytes(), at, error.message().trim_end())
    })?;
    let shared = fields.shared_concurrency.map_or(DEFAULT_SHARED_CONCURRENCY, |most| most.0);
    let mut policy = Policy {
        system_prompt: Some(fields.system_prompt.trim()).filter(|it| !it.is_empty()).map(Arc::from),
        plans: by_name(toml, "plans", fields.plans)?,
        workspaces: BTreeMap::new(),
        keys: BTreeMap::new(),
    };
    for (name, fields) in by_name(toml, "workspaces", fields.workspaces)? {
        let workspace = workspace(&name, fields, &policy.plans, shared)
            .map_err(|cause| locate(toml, ["workspaces", &name, "plan"], cause))?;
        policy.workspaces.insert(name, Arc::new(workspace));
    }
    for (name, fields) in by_name(toml, "keys", fields.keys)? {
        let (hash, surface) = (fields.sha256, fields.surface);
        check_unique(hash, &policy).map_err(|it| locate(toml, ["keys", &name, "sha256"], it))?;
        let workspace = workspace_of(&fields, &policy)
            .map_err(|cause| locate(toml, ["keys", &name, "workspace"], cause))?;
        policy.keys.insert(hash, Arc::new(Key { name, hash, surface, workspace }));
    }
    Ok(policy)
}

fn by_name<T>(
    toml: &str,
    section: &str,
    tables: BTreeMap<String, T>,
) -> Result<BTreeMap<String, T>, Mistake> {
    let mut named = BTreeMap::new();
    for (name, table) in tables.into_iter().map(|(written, table)| (plain_name(&written), table)) {
        if named.insert(name.clone(), table).is_some() {
            return Err(locate(toml, [section, &name, ""], format!("{name:?} is there twice")));
        }
    }
    Ok(named)
}

fn workspace(
    name: &str,
    fields: WorkspaceFields,
    plans: &BTreeMap<String, Plan>,
    shared_concurrency: u64,
) -> Result<Workspace, String> {
    let fair_share = (shared_concurrency / 4).clamp(1, 2);
    Ok(Workspace {
        name: name.into(),
        plan: find("plan", &fields.plan, plans)?.clone(),
        plan_name: plain_name(&fields.plan),
        interval: fields.interval,
        concurrency: fields.concurrency.map_or(fair_share, |most| most.0),
        shared_concurrency,
    })
}

fn check_unique(hash: KeyHash, policy: &Policy) -> Result<(), String> {
    let Some(other) = policy.keys.get(&hash) else { return Ok(()) };
    Err(format!("the key {:?} has the same hash: remove one of them", other.name))
}

fn workspace_of(key: &KeyFields, policy: &Policy) -> Result<Option<Arc<Workspace>>, String> {
    match (&key.workspace, key.surface) {
        (None, Surface::Metrics) => Ok(None),
        (Some(_), Surface::Metrics) => {
            Err("a key for metrics reads those of every workspace: give it none".into())
        }
        (Some(name), _) => Ok(Some(find("workspace", name, &policy.workspaces)?.clone())),
        (None, _) => Err("missing field `workspace`".into()),
    }
}

pub fn find<'a, T>(kind: &str, name: &str, all: &'a BTreeMap<String, T>) -> Result<&'a T, String> {
    all.get(&plain_name(name)).ok_or_else(|| {
        let known = Vec::from_iter(all.keys());
        format!("there is no {kind} {name:?}: add it, or name one of {known:?}")
    })
}

/// One that the policy is known to have.
pub fn table<'a>(document: &'a Document<&str>, section: &str, name: &str) -> &'a Item {
    let mut tables = document[section].as_table_like().into_iter().flat_map(|all| all.iter());
    tables.find(|(written, _)| plain_name(written) == name).expect("it has been read").1
}

/// At the field, or at its table if it is missing.
fn locate(toml: &str, [section, name, field]: [&str; 3], cause: String) -> Mistake {
    let document = Document::parse(toml).expect("it has been parsed before");
    let table = table(&document, section, name);
    let span = table.get(field).unwrap_or(table).span();
    Mistake::at(toml.as_bytes(), span.map_or(0, |span| span.start), cause)
}
