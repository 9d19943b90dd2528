//! `pooled pull`

use anyhow::Result;
use pooled_protocol::options::ModelOptions;
use pooled_room::budget::Limit;
use pooled_room::loading::vet;
use serde_json::json;

use crate::cli::PullArgs;
use crate::console::Console;
use crate::native::repaired;

pub async fn run(args: PullArgs, console: &Console) -> Result<()> {
    let options = ModelOptions::new(args.name.or(args.model).unwrap_or_default());
    let files =
        repaired(&options, Limit::default(), &|now| console.progress(now), async |_| true).await?;
    vet(&files, &options, Limit::default()).await?;
    let path = files.location().display().to_string();
    console.conclude(json!({"event": "pulled", "path": path}), &path);
    Ok(())
}
