//! `pooled keys`

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use pooled_api::policy::{Mistake, NewKey, Surface, add_key, revoke_key};
use pooled_api::{PolicyError, read_policy};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::cli::{KeysAction, KeysArgs, Misuse};
use crate::console::{Console, plain};
use crate::home;

pub fn run(args: KeysArgs, console: &Console) -> Result<()> {
    let path = &args.policy.ok_or(Misuse("name the policy file with `--policy FILE`".into()))?;
    match args.action {
        KeysAction::Add { name, workspace, surface, plan } => {
            let (workspace, plan) = (workspace.as_deref(), plan.as_deref());
            add(path, &NewKey { name: &name, surface, workspace, plan }, console)
        }
        KeysAction::List => list(path, console),
        KeysAction::Revoke { name } => revoke(path, &name, console),
    }
}

pub fn misuse(error: PolicyError) -> Misuse {
    Misuse(error.to_string())
}

fn add(path: &Path, key: &NewKey, console: &Console) -> Result<()> {
    if key.workspace.is_none() && key.surface != Surface::Metrics {
        let message = "name the key's workspace with `--workspace NAME`; a new one is made";
        return Err(Misuse(message.into()).into());
    }
    let (_turn, is_new) = (take_turn()?, !path.exists());
    let before = if is_new { Vec::new() } else { read(path)? };
    let added = add_key(&before, key).map_err(|mistake| wrong(path, mistake))?;
    replace(path, &added.file)?;
    if is_new {
        let file = path.display();
        console.alert(&format!("Started {file}. Serve it with `pooled up --policy {file}`."));
    }
    if let Some((workspace, plan)) = key.workspace.zip(added.new_workspace_on) {
        console.alert(&format!("Made the workspace {:?}, on the plan {plan:?}.", workspace.trim()));
    }
    console.alert("Only the key's hash is kept, so it is shown this once:");
    let event = json!({"event": "key_added", "name": key.name.trim(), "key": added.secret});
    console.conclude(event, &added.secret);
    Ok(())
}

fn list(path: &Path, console: &Console) -> Result<()> {
    let policy = read_policy(path).map_err(misuse)?;
    let mut rows = Vec::from_iter(policy.keys.values().map(|key| {
        let workspace = key.workspace.as_deref();
        let (workspace, plan) = workspace.map(|it| (&*it.name, &*it.plan_name)).unzip();
        [Some(&*key.name), workspace, plan, Some(key.surface.name())]
    }));
    rows.sort();
    if rows.is_empty() {
        console.alert(&format!("{} has no key: `pooled keys add` makes one.", path.display()));
    }
    let width = |column: usize| {
        rows.iter().map(|row| row[column].unwrap_or("-").chars().count()).max().unwrap_or(0)
    };
    let widths = [0, 1, 2, 3].map(width);
    for row @ [name, workspace, plan, surface] in &rows {
        let cells = row.iter().zip(widths);
        let line = cells.map(|(cell, width)| format!("{:width$}  ", cell.unwrap_or("-")));
        let event = json!({
            "event": "key", "name": name, "workspace": workspace, "plan": plan, "surface": surface,
        });
        console.conclude(event, plain(&String::from_iter(line)).trim_end());
    }
    Ok(())
}

fn revoke(path: &Path, name: &str, console: &Console) -> Result<()> {
    let _turn = take_turn()?;
    replace(path, &revoke_key(&read(path)?, name).map_err(|mistake| wrong(path, mistake))?)?;
    let name = name.trim();
    console.tell(json!({"event": "key_revoked", "name": name}), &format!("Revoked {name:?}."));
    Ok(())
}

fn read(path: &Path) -> Result<Vec<u8>, Misuse> {
    fs::read(path).map_err(|error| misuse(PolicyError::reading(path, error)))
}

fn wrong(path: &Path, mistake: Mistake) -> Misuse {
    misuse(PolicyError::Wrong(path.into(), mistake))
}

/// Of two changes at once, one would be lost. The policy cannot hold the lock: it is replaced.
fn take_turn() -> Result<File> {
    let (path, _) = home::read_or_create("keys.lock", || Ok(String::new()))?;
    let lock = File::options().write(true).open(&path).and_then(|it| it.lock().map(|()| it));
    lock.with_context(|| format!("{} cannot be locked", path.display()))
}

/// All at once, behind any link, and for the same readers. A new file is its owner's alone.
fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().ok_or(ErrorKind::IsADirectory)?;
        fs::create_dir_all(folder)?;
        let mut draft = NamedTempFile::new_in(folder)?;
        if let Ok(old) = fs::metadata(&path) {
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                // Only root can give a file away, and anyone to a group of their own.
                _ = fchown(&draft, Some(old.uid()), None);
                _ = fchown(&draft, None, Some(old.gid()));
            }
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(&path)?;
        // Or a power cut could bring a revoked key back. Windows cannot open a folder.
        _ = File::open(folder).and_then(|folder| folder.sync_all());
        Ok(())
    };
    write().with_context(|| format!("{} cannot be written, and is unchanged", path.display()))
}
