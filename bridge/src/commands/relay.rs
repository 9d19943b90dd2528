//! `pooled relay`

use anyhow::Result;
use serde_json::json;

use crate::cli::RelayArgs;
use crate::console::Console;
use crate::signals::interrupted;
use crate::site::{Doors, Origins, Owner, tls_from_files};

pub async fn run(args: RelayArgs, console: &Console) -> Result<()> {
    let interrupted = interrupted()?;
    let doors = match args.tls_cert.zip(args.tls_key) {
        _ if args.page.lan => Doors::open(&args.page).await?,
        Some((certificate, key)) => {
            let tls = tls_from_files(&certificate, &key).await?;
            Doors::open_at(args.host, args.page.web_port, Some(tls)).await?
        }
        None => Doors::open_at(args.host, args.page.web_port, None).await?,
    };
    let Origins { local, lan, lan_https } = doors.serve(Owner::Anyone)?;
    let event = json!({
        "event": "listening",
        "page": local,
        "host_url": format!("{local}/room"),
        "lan": lan,
        "lan_https": lan_https,
    });
    let origins: Vec<_> = [Some(local), lan, lan_https].into_iter().flatten().collect();
    console.tell(event, &format!("The page and the relay are at {}", origins.join(" and ")));
    interrupted.await;
    Ok(())
}
