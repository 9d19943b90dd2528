//! The `--upstream` of `up` and `host`.

use std::fs;

use anyhow::{Context, Result};
use pooled_protocol::problem::Code;
use pooled_upstream::{Settings, Upstream};

use crate::cli::{Misuse, UpstreamArgs};
use crate::home::variable;

/// A server that is away is waited for, since it may be starting. One that refuses us is not.
pub async fn connect(args: &UpstreamArgs) -> Result<Option<Box<Upstream>>> {
    let Some(address) = args.upstream.clone() else { return Ok(None) };
    let key = match &args.upstream_key_file {
        Some(file) => Some(fs::read_to_string(file).with_context(|| {
            Misuse(format!("--upstream-key-file {} cannot be read", file.display()))
        })?),
        None => variable("POOLED_UPSTREAM_KEY"),
    };
    let (model, parallel) = (args.upstream_model.clone(), args.parallel);
    let upstream = Upstream::new(Settings { address, key, model, parallel })?;
    match upstream.look().await {
        Err(problem) if problem.code == Code::BadOption => Err(problem.into()),
        _ => Ok(Some(Box::new(upstream))),
    }
}
