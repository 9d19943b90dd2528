//! Where a tab gets its model: from the binary behind the page, or else from the hub.

use std::ops::Range;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use futures::lock::Mutex;
use pooled_protocol::invite::HostSecret;
use pooled_protocol::options::{ModelName, ModelOptions};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::tab::{Site, SiteMode};
use pooled_protocol::view::Progress;
use pooled_protocol::weights::Provenance;
use pooled_room::budget::Limit;
use pooled_room::hub::{self, Found, Listing, RemoteFiles, Wanted};
use pooled_room::loading::Machine;
use pooled_room::{Device, FileInfo, Source};
use wasm_bindgen::JsValue;
use web_sys::MessageChannel;

use crate::binary::Binary;
use crate::fetch::Fetch;
use crate::opfs::{Opfs, OpfsFiles};
use crate::picked::PickedFiles;
use crate::port::lasting;
use crate::team;

/// A wasm module has 4.29.
pub const CPU_GB: f32 = 4.1;

pub struct Tab {
    site: Site,
    secret: Option<HostSecret>,
    /// A message to oneself comes back at once, where a timer would take 4 ms or more.
    echo: MessageChannel,
    echoes: Mutex<UnboundedReceiver<()>>,
}

pub enum Files {
    Kept(OpfsFiles),
    Picked(PickedFiles),
    Remote(RemoteFiles<Fetch>, Provenance),
}

impl Tab {
    pub fn new(site: Site, secret: Option<HostSecret>) -> Self {
        let echo = MessageChannel::new().expect("a Worker has channels");
        let (sender, echoes) = unbounded();
        echo.port2().set_onmessage(Some(&lasting(move |_: JsValue| _ = sender.unbounded_send(()))));
        Self { site, secret, echo, echoes: Mutex::new(echoes) }
    }
}

impl Machine for Tab {
    type Files = Files;

    async fn obtain(
        &self,
        options: &ModelOptions,
        limit: Limit,
        progress: &impl Fn(Progress),
    ) -> Result<(Files, Option<String>), Problem> {
        if let ModelName::Picked(name) = &options.model {
            return Ok((Files::Picked(PickedFiles::named(name)?), None));
        }
        let remote =
            |listing: &Listing, from| Files::Remote(RemoteFiles::new(Fetch, listing), from);
        if self.site.mode != SiteMode::Public {
            // The binary has the files on this machine, so a copy would only take the space twice.
            let (listing, provenance) =
                Binary::new(self.secret.as_ref())?.offer(options, limit, progress).await?;
            return Ok((remote(&listing, provenance), None));
        }
        let shelf = Opfs::open().await;
        let listing = match find(&self.site, shelf.as_ref().ok(), &options.model).await? {
            Found::Kept(files) => return Ok((Files::Kept(files), None)),
            Found::Listed(listing) => listing,
        };
        let cause = match shelf {
            Ok(shelf) => match hub::fetch(&Fetch, &shelf, &listing, options, limit, progress).await
            {
                Ok(files) => return Ok((Files::Kept(files), None)),
                Err(problem) if problem.code != Code::StorageFull => return Err(problem),
                Err(problem) => problem,
            },
            Err(problem) => problem,
        };
        let notice = format!(
            "This browser cannot keep the model (`{}`: {cause}), so it is fetched at each start.",
            cause.code.name()
        );
        let streamed =
            Provenance { pin: Some(listing.pin()), origin_token: None, is_streamed: true };
        Ok((remote(&listing, streamed), Some(notice)))
    }

    fn provenance(&self, files: &Files) -> Provenance {
        match files {
            Files::Kept(kept) => {
                Provenance { pin: Some(kept.pin.clone()), ..Provenance::default() }
            }
            Files::Picked(_) => Provenance::default(),
            Files::Remote(_, provenance) => provenance.clone(),
        }
    }

    fn cpu_gb(&self) -> f32 {
        CPU_GB
    }

    fn with_threads(&self, device: Device, threads: Option<u32>) -> Device {
        match team::size(threads) {
            members @ 2.. if device.is_cpu() => Device::Team(members, team::recruit),
            _ => device,
        }
    }

    async fn breathe(&self) {
        self.echo.port1().post_message(&JsValue::NULL).expect("null can be posted");
        self.echoes.lock().await.next().await;
    }
}

impl Source for Files {
    fn files(&self) -> &[FileInfo] {
        match self {
            Self::Kept(files) => files.files(),
            Self::Picked(files) => files.files(),
            Self::Remote(files, _) => files.files(),
        }
    }

    async fn read(&self, file: usize, range: Range<u64>) -> Result<Vec<u8>, Problem> {
        match self {
            Self::Kept(files) => files.read(file, range).await,
            Self::Picked(files) => files.read(file, range).await,
            Self::Remote(files, _) => files.read(file, range).await,
        }
    }
}

pub async fn find(
    site: &Site,
    shelf: Option<&Opfs>,
    name: &ModelName,
) -> Result<Found<OpfsFiles>, Problem> {
    let wanted = Wanted::of(name).ok_or_else(|| not_on_a_hub(name))?;
    hub::find(&Fetch, &site.hub, shelf, &wanted).await
}

fn not_on_a_hub(name: &ModelName) -> Problem {
    let message = format!(
        "There is no model \"{name}\": pick one of the list, or type hf:OWNER/REPO[/FILE]."
    );
    Problem::new(Code::ModelMissing, message)
}
