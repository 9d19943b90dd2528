//! `pooled cache`

use anyhow::Result;
use indicatif::DecimalBytes;
use pooled_protocol::options::ModelName;
use pooled_protocol::tab::CachedModel;
use pooled_room::hub::Shelf;
use pooled_room::weights::{is_lent, lent_models, remove_lent};
use serde_json::json;

use crate::cli::{CacheAction, CacheArgs};
use crate::console::{Console, plain};
use crate::native::{HubCache, LentFolder};

pub async fn run(args: CacheArgs, console: &Console) -> Result<()> {
    let cache = HubCache::standard();
    match args.action {
        None | Some(CacheAction::List) => list(&cache, console).await,
        Some(CacheAction::Remove { models }) => remove(&cache, &models, console).await?,
    }
    Ok(())
}

async fn list(cache: &HubCache, console: &Console) {
    let mut models = cache.models().await;
    models.extend(lent().await);
    if models.is_empty() {
        console.say(&format!("{} holds no model.", cache.0.display()));
    }
    for CachedModel { name, bytes, missing } in models {
        let name = name.to_string();
        let rest = (missing > 0).then(|| format!(" (partial, {} to go)", DecimalBytes(missing)));
        let size = DecimalBytes(bytes).to_string();
        let event = json!({"event": "cached", "model": name, "bytes": bytes, "missing": missing});
        console.conclude(event, &plain(&format!("{size:>10}  {name}{}", rest.unwrap_or_default())));
    }
}

async fn lent() -> Vec<CachedModel> {
    let Some(folder) = LentFolder::standard() else { return Vec::new() };
    lent_models(&folder).await
}

/// One wrong name removes nothing.
async fn remove(cache: &HubCache, asked: &[ModelName], console: &Console) -> Result<()> {
    let (lent, mut names) = (lent().await, Vec::new());
    for name in asked {
        let is_held = lent.iter().any(|model| model.name == *name);
        names.push(if is_held { name.clone() } else { cache.identify(name).await? });
    }
    for name in names {
        let bytes = match LentFolder::standard().filter(|_| is_lent(&name)) {
            Some(folder) => remove_lent(&folder, &name).await?,
            None => cache.remove(&name)?,
        };
        let name = name.to_string();
        let text = format!("Removed {name}, which frees {}.", DecimalBytes(bytes));
        console.conclude(json!({"event": "removed", "model": name, "bytes": bytes}), &plain(&text));
    }
    Ok(())
}
