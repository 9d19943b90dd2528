//! `pooled pull`

use anyhow::Result;
use pooled_protocol::options::ModelOptions;
use pooled_room::loading::Machine;
use serde_json::json;

use crate::cli::PullArgs;
use crate::console::Console;
use crate::native::Computer;

pub async fn run(args: PullArgs, console: &Console) -> Result<()> {
    let options = ModelOptions::new(args.name.or(args.model).unwrap_or_default());
    let (files, _) = Computer.obtain(&options, &|now| console.progress(now)).await?;
    let path = files.location().display().to_string();
    console.conclude(json!({"event": "pulled", "path": path}), &path);
    Ok(())
}
