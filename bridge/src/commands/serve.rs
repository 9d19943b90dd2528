//! `pooled serve`

use anyhow::Result;
use pooled_api::Status;
use pooled_protocol::invite::Invite;
use pooled_protocol::problem::Problem;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::timeout;

use super::bridge::{Api, Membership};
use super::{FINDING_THE_ROOM, made_up_name, room_is_silent};
use crate::cli::{Misuse, ServeArgs};
use crate::console::Console;
use crate::home;
use crate::signals::interrupted;

pub async fn run(args: ServeArgs, console: &Console) -> Result<()> {
    let interrupted = interrupted()?;
    let invite: Invite = args.invite.parse().map_err(|problem: Problem| Misuse(problem.message))?;
    let key = home::device_key()?;
    let api = Api::bind(args.api, &invite.ticket).await?;
    let event = json!({"event": "listening", "api": api.origin});
    console.tell(event, &format!("Listening on {}, and joining the room.", api.origin));

    let name = args.name.unwrap_or_else(|| made_up_name("pooled serve"));
    let until = async |status| {
        tokio::select! {
            () = interrupted => Ok(()),
            Err(problem) = admission(status) => Err(problem.into()),
        }
    };
    api.run(Membership { invite, key, name }, console, until).await
}

/// Once admitted, a bridge stays up whatever becomes of the room. The lobby is not timed.
async fn admission(mut status: watch::Receiver<Status>) -> Result<(), Problem> {
    let found = status.wait_for(|now| now.connected || now.closed.is_some());
    if timeout(FINDING_THE_ROOM, found).await.is_err() {
        return Err(status.borrow().problem.clone().unwrap_or_else(room_is_silent));
    }
    let decided = status.wait_for(|now| now.admitted || now.closed.is_some()).await;
    decided.ok().and_then(|now| now.closed.clone()).map_or(Ok(()), Err)
}
