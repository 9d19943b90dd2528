//! `pooled up`

use std::env;

use anyhow::{Result, ensure};
use futures::future::OptionFuture;
use pooled_protocol::invite::HostSecret;
use pooled_protocol::options::ModelName;
use pooled_protocol::tab::SiteMode;
use pooled_room::budget::Limit;
use pooled_room::loading::{self, Machine};

use super::bridge::{Api, Membership};
use super::sharing::{Links, host_url};
use super::upstream;
use crate::cli::{Misuse, RunIn, UpArgs};
use crate::console::Console;
use crate::native::{Generator, LocalFiles, NativeRoom};
use crate::signals::interrupted;
use crate::site::{Doors, Models, Owner, Serving, handover};

pub async fn run(
    args: UpArgs,
    machine: impl Machine<Files = LocalFiles> + Send + 'static,
    console: &Console,
) -> Result<()> {
    let misuse = Misuse("--upstream runs no model in a tab: leave out --run-in browser".into());
    ensure!(args.room.upstream.upstream.is_none() || args.run_in != RunIn::Browser, misuse);
    let mut interrupted = std::pin::pin!(interrupted()?);
    let upstream = tokio::select! {
        upstream = upstream::connect(&args.room.upstream) => upstream?,
        () = &mut interrupted => return Ok(()),
    };
    let (secret, options) = (HostSecret::generate(), args.room.options());
    let prefers_a_tab = args.run_in == RunIn::Auto && upstream.is_none() && has_display();
    let in_browser = args.run_in == RunIn::Browser || prefers_a_tab;
    let api = Api::bind(args.api, &secret.ticket()).await?;
    let doors = Doors::open(&args.page).await?;
    if let (true, ModelName::Path(path)) = (in_browser, &options.model) {
        // The terminal should say what is wrong with a file before a tab opens.
        // What lenders may make up for is no fault of the file's.
        let limit = Limit { lent: u64::MAX, ..Limit::of_host(&options) };
        loading::vet(&LocalFiles::at(path.as_ref())?, &options, limit).await?;
    }

    let mode = if in_browser { SiteMode::TabHosts } else { SiteMode::BinaryHosts };
    let models = Models::new(options.model.clone(), mode, console);
    let url = host_url(&secret, &doors.origins, &args.room);
    let (opening_path, handover) = handover::once(url.clone());
    let private = models.clone().router(&secret).merge(handover);
    let origins =
        doors.serve(Owner::One { secret: &secret, mode, api: Some(api.address()), private })?;
    let machine = Serving { machine, origin: Some(models.origin.clone()) };
    let mut room = None;
    if !in_browser {
        let hosting = args.room.hosting(&secret, &origins.local);
        let direct = args.room.links.options();
        let generator = Generator::new(upstream, machine, options);
        room = Some(NativeRoom::open(hosting, &direct, generator, console, true).await?);
    } else if args.room.model.model.is_some() {
        // The download need not wait for the tab.
        let limit = Limit::of_host(&options);
        models.offer(options, limit);
    }
    let (host_url, api_url) = (Some(url), Some(api.origin.clone()));
    Links { secret: &secret, origins: &origins, host_url, api: api_url }.announce(console);
    let open = || open::that_detached(format!("{}{opening_path}", origins.local));
    if in_browser && (args.no_open || open().is_err()) {
        console.say("Open your page in a browser: the model runs in that tab.");
    }

    let until = async |_| {
        let hosting = room.as_mut().map(|room| room.run(secret.invite(origins.shared())));
        tokio::select! {
            () = interrupted => Ok(()),
            Some(outcome) = OptionFuture::from(hosting) => outcome,
        }
    };
    let (invite, key) = (secret.invite(&origins.local), secret.bridge_key());
    let outcome =
        api.run(Membership { invite, key, name: "pooled up".into() }, console, until).await;
    if let Some(room) = room {
        room.close().await;
    }
    outcome
}

fn has_display() -> bool {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    if cfg!(any(target_os = "macos", windows)) {
        !is_set("SSH_CONNECTION")
    } else {
        is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")
    }
}
