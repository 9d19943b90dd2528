//! Where the binary gets its model: from a path, the hub's cache, or the hub.

use pooled_protocol::options::ModelOptions;
use pooled_protocol::problem::Problem;
use pooled_protocol::view::{Phase, Progress};
use pooled_room::hub::{self, Found, Wanted};
use pooled_room::loading::Machine;

use super::cache::HubCache;
use super::files::LocalFiles;
use super::http::{HubClient, hub_cache, hub_endpoint};

pub struct Computer;

impl Machine for Computer {
    type Files = LocalFiles;

    async fn obtain(
        &self,
        options: &ModelOptions,
        progress: &impl Fn(Progress),
    ) -> Result<(LocalFiles, Option<String>), Problem> {
        let Some(wanted) = Wanted::of(&options.model) else {
            return Ok((LocalFiles::at(options.model.to_string().as_ref())?, None));
        };
        let (client, cache) = (HubClient::new(), HubCache(hub_cache()));
        let fetched = |done, total| progress(Progress { phase: Phase::Downloading, done, total });
        let files = match hub::find(&client, &hub_endpoint(), Some(&cache), &wanted).await? {
            Found::Kept(files) => files,
            Found::Listed(listing) => {
                hub::fetch(&client, &cache, &listing, options, &fetched).await?
            }
        };
        Ok((files, None))
    }

    /// Another thread's messages arrive without it.
    async fn breathe(&self) {}
}
