//! `pooled join`

use anyhow::{Result, ensure};
use pooled_protocol::invite::Invite;
use pooled_protocol::problem::Problem;
use pooled_room::Device;
use pooled_room::lender::Lending;
use pooled_room::loading::Machine;
use pooled_room::pledge::{self, NativeMemory};
use serde_json::json;

use super::made_up_name;
use crate::cli::{JoinArgs, Misuse};
use crate::console::Console;
use crate::home;
use crate::native::{NativeLender, total_memory};
use crate::screen::{self, LenderScreen, gigabytes};
use crate::signals::interrupted;

const WARNING: &str = "A lender sees activations, from which much of the room's text can be \
    recovered. The host can run a model's layers on this device within its pledge, and nothing else.";

pub async fn run(
    args: JoinArgs,
    machine: impl Machine + Send + 'static,
    console: &Console,
) -> Result<()> {
    let interrupted = interrupted()?;
    let invite: Invite = args.invite.parse().map_err(|problem: Problem| Misuse(problem.message))?;
    let key = home::device_key()?;
    let (device, device_notice) = Device::choose(args.device.executor).await?;
    let device = machine.with_threads(device, args.device.threads);
    let (bytes, pledge_notice) = match args.gb {
        Some(gb) => (pledge::bytes(gb), None),
        None => default_pledge(&device)?,
    };
    let pledge = pledge::of(&device, bytes);
    let name = args.name.unwrap_or_else(|| made_up_name("pooled join"));

    let notices: Vec<_> = [device_notice, pledge_notice].into_iter().flatten().collect();
    let offer = format!("{name} pledges {} ({}).", gigabytes(bytes), pledge.adapter);
    let text = [&[offer], &notices[..]].concat().join("\n");
    let adapter = &pledge.adapter;
    let event = json!({"event": "pledged", "name": name, "adapter": adapter, "pledge": bytes, "notices": notices});
    console.tell(event, &text);
    screen::warn(console, WARNING);

    let direct = args.links.options();
    let lending = Lending { invite, key, name, pledge, takes_calls: direct.enabled };
    let mut lender = NativeLender::start(lending, (machine, device), direct);
    let outcome = tokio::select! {
        problem = LenderScreen::new(console).follow(&mut lender.events) => Err(problem.into()),
        () = interrupted => Ok(()),
    };
    lender.leave().await;
    console.clear();
    outcome
}

/// With a notice where it is a guess.
fn default_pledge(device: &Device) -> Result<(u64, Option<String>)> {
    let memory = match device {
        Device::Gpu(gpu) if gpu.is_discrete() => NativeMemory::Own { free: gpu.free_memory() },
        _ => NativeMemory::Shared { total: total_memory().unwrap_or(0) },
    };
    let bytes = memory.default_pledge();
    ensure!(bytes > 0, "this device seems to have no memory to spare: name a pledge with --gb");
    let guess = "Its driver does not say how much memory is free: --gb pledges another amount.";
    Ok((bytes, (memory == NativeMemory::Own { free: None }).then(|| guess.into())))
}
