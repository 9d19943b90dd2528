//! `pooled relay`

use anyhow::Result;
use pooled_relay::RelayConfig;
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
    #[cfg(unix)]
    allow_more_sockets();
    let (trusted_proxies, metrics_from) = (args.trusted_proxy, args.metrics_from);
    let config = RelayConfig { trusted_proxies, metrics_from, ..RelayConfig::default() };
    let Origins { local, lan, lan_https } = doors.serve(Owner::Anyone(config))?;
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

/// The usual soft limit of 1024 open files is far below the relay's own cap.
#[cfg(unix)]
fn allow_more_sockets() {
    /// The most that macOS grants.
    const WANTED: libc::rlim_t = 10_240;
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls take a pointer to a live `rlimit`.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 && limit.rlim_cur < WANTED {
            limit.rlim_cur = WANTED.min(limit.rlim_max);
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}
