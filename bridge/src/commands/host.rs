//! `pooled host`

use anyhow::{Result, ensure};
use pooled_protocol::invite::HostSecret;
use pooled_protocol::tab::SiteMode;
use pooled_room::loading::Machine;

use super::sharing::{Links, host_url};
use super::upstream;
use crate::cli::{HostArgs, Misuse};
use crate::console::Console;
use crate::native::{Generator, LocalFiles, NativeRoom};
use crate::signals::interrupted;
use crate::site::{Doors, Models, Origins, Owner, Serving};

pub async fn run(
    args: HostArgs,
    machine: impl Machine<Files = LocalFiles> + Send + 'static,
    console: &Console,
) -> Result<()> {
    let mut interrupted = std::pin::pin!(interrupted()?);
    let upstream = tokio::select! {
        upstream = upstream::connect(&args.room.upstream) => upstream?,
        () = &mut interrupted => return Ok(()),
    };
    let (secret, options) = (HostSecret::generate(), args.room.options());
    let mut machine = Serving { machine, origin: None };
    let (origins, host_url) = if let Some(relay) = args.relay {
        let misuse = Misuse(format!("--relay takes an http or https address, not {relay}"));
        ensure!(matches!(relay.scheme(), "http" | "https"), misuse);
        (Origins { local: relay.origin().ascii_serialization(), lan: None, lan_https: None }, None)
    } else {
        let models = Models::new(options.model.clone(), SiteMode::BinaryHosts, console);
        machine.origin = Some(models.origin.clone());
        let private = models.router(&secret);
        let owner = Owner::One { secret: &secret, mode: SiteMode::BinaryHosts, api: None, private };
        let origins = Doors::open(&args.page).await?.serve(owner)?;
        let url = host_url(&secret, &origins, &args.room);
        (origins, Some(url))
    };
    let hosting = args.room.hosting(&secret, &origins.local);
    let direct = args.room.links.options();
    let generator = Generator::new(upstream, machine, options);
    let mut room = tokio::select! {
        room = NativeRoom::open(hosting, &direct, generator, console, host_url.is_some()) => room?,
        () = &mut interrupted => return Ok(()),
    };
    Links { secret: &secret, origins: &origins, host_url, api: None }.announce(console);
    let outcome = tokio::select! {
        outcome = room.run(secret.invite(origins.shared())) => outcome,
        () = interrupted => Ok(()),
    };
    room.close().await;
    outcome
}
