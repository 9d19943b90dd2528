//! `pooled serve`

use std::time::Duration;

use anyhow::Result;
use pooled_api::Status;
use pooled_protocol::invite::Invite;
use pooled_protocol::problem::{Code, Problem};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::timeout;

use super::bridge::{Api, Membership};
use crate::cli::{Misuse, ServeArgs};
use crate::console::Console;
use crate::home;
use crate::signals::interrupted;

const FINDING_THE_ROOM: Duration = Duration::from_secs(15);

pub async fn run(args: ServeArgs, console: &Console) -> Result<()> {
    let interrupted = interrupted()?;
    let invite: Invite = args.invite.parse().map_err(|problem: Problem| Misuse(problem.message))?;
    let key = home::device_key()?;
    let api = Api::bind(args.api, &invite.ticket).await?;
    let event = json!({"event": "listening", "api": api.origin});
    console.tell(event, &format!("Listening on {}, and joining the room.", api.origin));

    let name = args.name.unwrap_or_else(|| {
        let letters = pooled_protocol::random::<4>().map(|byte| char::from(b'a' + byte % 26));
        format!("pooled serve {}", String::from_iter(letters))
    });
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
        let silent =
            Problem::new(Code::NoRoom, "The room does not answer: ask the host to open it.");
        return Err(status.borrow().problem.clone().unwrap_or(silent));
    }
    let decided = status.wait_for(|now| now.admitted || now.closed.is_some()).await;
    decided.ok().and_then(|now| now.closed.clone()).map_or(Ok(()), Err)
}
