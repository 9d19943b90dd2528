//! Where a tab gets its model: from the binary behind the page, or else from the hub.

use std::ops::Range;

use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use futures::lock::Mutex;
use futures::{StreamExt, TryStreamExt};
use pooled_protocol::invite::HostSecret;
use pooled_protocol::options::{ModelName, ModelOptions};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::tab::{Site, SiteMode};
use pooled_protocol::view::{Phase, Progress};
use pooled_protocol::{Millis, decode};
use pooled_room::hub::{self, Found, Http, Listing, Offer, RemoteFiles, Wanted};
use pooled_room::loading::Machine;
use pooled_room::{FileInfo, Source};
use wasm_bindgen::JsValue;
use web_sys::{MessageChannel, UrlSearchParams};

use crate::fetch::Fetch;
use crate::opfs::{Opfs, OpfsFiles};
use crate::port::lasting;

const ASK_BINARY_EVERY: Millis = 100;

pub struct Tab {
    site: Site,
    secret: Option<HostSecret>,
    /// A message to oneself comes back at once, where a timer would take 4 ms or more.
    echo: MessageChannel,
    echoes: Mutex<UnboundedReceiver<()>>,
}

pub enum Files {
    Kept(OpfsFiles),
    Remote(RemoteFiles<Fetch>),
}

impl Tab {
    pub fn new(site: Site, secret: Option<HostSecret>) -> Self {
        let echo = MessageChannel::new().expect("a Worker has channels");
        let (sender, echoes) = unbounded();
        echo.port2().set_onmessage(Some(&lasting(move |_: JsValue| _ = sender.unbounded_send(()))));
        Self { site, secret, echo, echoes: Mutex::new(echoes) }
    }

    /// Has the binary download the model, and waits until it serves the files.
    async fn ask_binary(
        &self,
        options: &ModelOptions,
        progress: &impl Fn(Progress),
    ) -> Result<Listing, Problem> {
        let refused = |cause: String| {
            let message = format!(
                "`pooled up` did not serve the model ({cause}): open the link that it printed."
            );
            Problem::new(Code::Forbidden, message)
        };
        let secret =
            self.secret.as_ref().ok_or_else(|| refused("this tab lacks its secret".into()))?;
        let query = UrlSearchParams::new().expect("an empty query is valid");
        options.pairs().iter().for_each(|(key, value)| query.append(key, value));
        let base = format!("/models/{}/", secret.models_token());
        let url = format!("{base}offer?{}", query.to_string());
        loop {
            let reply = Fetch.get(&url, None).await.map_err(refused)?;
            let body = reply.body.try_concat().await.map_err(refused)?;
            match decode(&body).map_err(|_| refused(format!("status {}", reply.status)))? {
                Offer::Preparing(now) => progress(now),
                Offer::Ready(mut listing) => {
                    listing.files.iter_mut().for_each(|file| file.url.insert_str(0, &base));
                    return Ok(listing);
                }
                Offer::Failed(problem) => return Err(problem),
            }
            Fetch.sleep(ASK_BINARY_EVERY).await;
        }
    }
}

impl Machine for Tab {
    type Files = Files;

    async fn obtain(
        &self,
        options: &ModelOptions,
        progress: &impl Fn(Progress),
    ) -> Result<(Files, Option<String>), Problem> {
        let shelf = Opfs::open().await;
        let (listing, phase) = if self.site.mode == SiteMode::Public {
            let wanted = Wanted::of(&options.model).ok_or_else(|| not_on_a_hub(&options.model))?;
            match hub::find(&Fetch, &self.site.hub, shelf.as_ref().ok(), &wanted).await? {
                Found::Kept(files) => return Ok((Files::Kept(files), None)),
                Found::Listed(listing) => (listing, Phase::Downloading),
            }
        } else {
            (self.ask_binary(options, progress).await?, Phase::Downloading)
        };
        let remote = Files::Remote(RemoteFiles::new(Fetch, &listing));
        if matches!(options.model, ModelName::Path(_)) {
            return Ok((remote, None));
        }
        let fetched = |done, total| progress(Progress { phase, done, total });
        let cause = match shelf {
            Ok(shelf) => match hub::fetch(&Fetch, &shelf, &listing, options, &fetched).await {
                Ok(files) => return Ok((Files::Kept(files), None)),
                Err(problem) if problem.code != Code::StorageFull => return Err(problem),
                Err(problem) => {
                    shelf.discard_drafts(&listing).await;
                    problem
                }
            },
            Err(problem) => problem,
        };
        let notice = format!(
            "This browser cannot keep the model ({cause}), so it is fetched at each start."
        );
        Ok((remote, Some(notice)))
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
            Self::Remote(files) => files.files(),
        }
    }

    async fn read(&self, file: usize, range: Range<u64>) -> Result<Vec<u8>, Problem> {
        match self {
            Self::Kept(files) => files.read(file, range).await,
            Self::Remote(files) => files.read(file, range).await,
        }
    }
}

fn not_on_a_hub(name: &ModelName) -> Problem {
    let message = format!(
        "There is no model \"{name}\": pick one of the list, or type hf:OWNER/REPO[/FILE]."
    );
    Problem::new(Code::ModelMissing, message)
}
