//! The `pooled` binary behind the page, which downloads models and serves their files.

use futures::TryStreamExt;
use pooled_protocol::invite::HostSecret;
use pooled_protocol::options::ModelOptions;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::Progress;
use pooled_protocol::weights::Provenance;
use pooled_protocol::{Millis, decode};
use pooled_room::budget::Limit;
use pooled_room::hub::{Appraisals, Http, Listing, Offer};
use serde::de::DeserializeOwned;
use web_sys::{RequestInit, UrlSearchParams};

use crate::fetch::Fetch;
use crate::port::scope;

/// The pauses between questions grow, since a model that is on disk is offered within a few.
const FIRST_PAUSE: Millis = 2;
const LONGEST_PAUSE: Millis = 100;

pub struct Binary {
    base: String,
}

/// Ends the binary's download if the load is given up. A reload runs no `drop`, so that goes on.
struct Cancel<'a>(Option<&'a str>);

impl Binary {
    pub fn new(secret: Option<&HostSecret>) -> Result<Self, Problem> {
        let secret = secret.ok_or_else(|| refused("this tab lacks its secret".into()))?;
        Ok(Self { base: format!("/models/{}/", secret.models_token()) })
    }

    /// Has the model downloaded, and waits until its files are served.
    pub async fn offer(
        &self,
        options: &ModelOptions,
        limit: Limit,
        progress: &impl Fn(Progress),
    ) -> Result<(Listing, Provenance), Problem> {
        let url = self.url("offer", options, limit);
        let mut cancel = Cancel(Some(&url));
        let mut pause = FIRST_PAUSE;
        let outcome = loop {
            match ask(&url).await? {
                Offer::Preparing(now) => progress(now),
                Offer::Ready(listing, provenance) => break Ok((listing, provenance)),
                Offer::Failed(problem) => break Err(problem),
            }
            Fetch.sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        };
        cancel.0 = None;
        let (mut listing, provenance) = outcome?;
        listing.files.iter_mut().for_each(|file| file.url.insert_str(0, &self.base));
        Ok((listing, provenance))
    }

    pub async fn survey(
        &self,
        options: &ModelOptions,
        limit: Limit,
    ) -> Result<Appraisals, Problem> {
        ask(&self.url("survey", options, limit)).await
    }

    fn url(&self, route: &str, options: &ModelOptions, limit: Limit) -> String {
        let query = UrlSearchParams::new().expect("an empty query is valid");
        options.pairs().iter().for_each(|(key, value)| query.append(key, value));
        limit.cpu_gb.iter().for_each(|gb| query.append("cpu_gb", &gb.to_string()));
        query.append("lent", &limit.lent.to_string());
        format!("{}{route}?{}", self.base, query.to_string())
    }
}

impl Drop for Cancel<'_> {
    fn drop(&mut self) {
        let Some(url) = self.0 else { return };
        let init = RequestInit::new();
        init.set_method("DELETE");
        let sent = scope().fetch_with_str_and_init(url, &init);
        // A binary that is gone downloads nothing either.
        wasm_bindgen_futures::spawn_local(async { _ = sent.await });
    }
}

async fn ask<T: DeserializeOwned>(url: &str) -> Result<T, Problem> {
    let reply = Fetch.get(url, None).await.map_err(refused)?;
    let body = reply.body.try_concat().await.map_err(refused)?;
    decode(&body).map_err(|_| refused(format!("status {}", reply.status)))
}

fn refused(cause: String) -> Problem {
    let message =
        format!("`pooled up` did not serve the model ({cause}): open the link that it printed.");
    Problem::new(Code::Forbidden, message)
}
