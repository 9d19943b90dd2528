//! What the bridge says of itself, in the terminal and at `GET /`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use pooled_protocol::agents::{Agents, ApiAddress};

use crate::config::is_loopback;
use crate::models::public_id;
use crate::{Config, Status};

/// `address` is the one that is bound. The text never holds the token.
pub fn banner(status: &Status, config: &Config, address: SocketAddr) -> String {
    if config.plans.is_none() {
        return banner_for(status.context(), status, config, address);
    }
    banner_for(None, status, config, address)
        + "`GET /` with a key gives each coding agent's settings for that key's window.\n"
}

/// With agents' settings for `window`.
pub(crate) fn banner_for(
    window: Option<u32>,
    status: &Status,
    config: &Config,
    address: SocketAddr,
) -> String {
    let reach = if is_loopback(address) { "this machine only" } else { "open to other machines" };
    let sent = "as `Authorization: Bearer` or `x-api-key`; export it as POOLED_TOKEN";
    let key = match config {
        Config { plans: Some(_), .. } => format!("one from `pooled keys add`, {sent}"),
        Config { token: Some(_), .. } => format!("the token, {sent}"),
        _ => "none needed; any will do".into(),
    };
    let origin = format!("http://{}", from_this_machine(address));
    let rows = [
        ("Room", config.room.clone()),
        ("Model", model(status)),
        ("OpenAI API", format!("{origin}/v1")),
        ("Anthropic API", origin.clone()),
        ("Bound to", format!("{address}, {reach}")),
        ("API key", key),
    ];
    let rows = rows.map(|(label, value)| format!("{label:<15}{value}\n")).concat();
    let api = ApiAddress { origin, needs_token: config.needs_key() };
    let recipes = window.map(|context| Agents { api, context }.recipes());
    let agents: String = recipes.iter().flatten().map(|recipe| format!("\n{recipe}")).collect();
    rows + "The room's host can see every prompt and answer.\n" + &agents
}

fn model(status: &Status) -> String {
    let model = match status.ready_model() {
        Ok(model) => model,
        Err(why) => return why.message,
    };
    let context = model.context.map(|tokens| format!(", context of {tokens} tokens"));
    format!("{}{} ({})", public_id(model), context.unwrap_or_default(), model.device)
}

/// How this machine reaches one of its own listeners.
pub fn from_this_machine(bound: SocketAddr) -> SocketAddr {
    match bound.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, bound.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, bound.port()).into(),
        _ => bound,
    }
}
