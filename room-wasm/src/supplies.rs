//! Where a tab that lends finds weights, beside the room's devices.

use pooled_protocol::Millis;
use pooled_protocol::problem::Problem;
use pooled_protocol::weights::Pin;
use pooled_room::hub::{Draft, Http, Shelf, Wanted};
use pooled_room::weights::{CACHE_FOLDER, CACHE_GB, Entry, Folder, Server, Supplies};
use web_sys::RequestRedirect;

use crate::fetch::{Fetch, FetchWith};
use crate::opfs::{Opfs, OpfsFiles};

pub struct TabSupplies {
    /// The invite's.
    pub origin: String,
    pub hub: String,
}

/// Where the tab caches its chunks.
pub struct LentFolder(Opfs);

impl Supplies for TabSupplies {
    type Http = FetchWith;
    type Kept = OpfsFiles;
    type Folder = LentFolder;

    async fn sleep(&self, duration: Millis) {
        Fetch.sleep(duration).await;
    }

    fn origin(&self) -> Option<Server<FetchWith>> {
        Some(Server { url: self.origin.clone(), http: FetchWith(RequestRedirect::Error) })
    }

    fn hub(&self) -> Option<Server<FetchWith>> {
        Some(Server { url: self.hub.clone(), http: FetchWith(RequestRedirect::Follow) })
    }

    async fn kept(&self, pin: &Pin, file: &str) -> Option<OpfsFiles> {
        Opfs::open().await.ok()?.recall(&Wanted::pinned(pin, file), Some(&pin.commit)).await
    }

    async fn folder(&self) -> Option<LentFolder> {
        LentFolder::open().await
    }
}

impl LentFolder {
    pub async fn open() -> Option<Self> {
        Opfs::open_folder(CACHE_FOLDER).await.ok().map(Self)
    }
}

impl Folder for LentFolder {
    async fn read(&self, name: &str) -> Option<Vec<u8>> {
        let buffer = self.0.file(name).await.ok()?.array_buffer().await.ok()?;
        Some(js_sys::Uint8Array::new(&buffer).to_vec())
    }

    async fn write(&self, name: &str, bytes: &[u8]) -> Result<(), Problem> {
        let mut file = self.0.open_draft(name).await?;
        file.clear()?;
        file.append(bytes)
    }

    async fn remove(&self, name: &str) -> Result<(), Problem> {
        self.0.delete(name).await
    }

    async fn entries(&self) -> Vec<Entry> {
        let entry = async |name: String| {
            let file = self.0.file(&name).await.ok()?;
            Some(Entry { name, bytes: file.size() as u64, modified: file.last_modified() as u64 })
        };
        let entries = futures::future::join_all(self.0.names().await.into_iter().map(entry));
        entries.await.into_iter().flatten().collect()
    }

    /// The browser's quota may be less, which only a write can tell.
    fn bound(&self, _: u64) -> u64 {
        (CACHE_GB * 1e9) as u64
    }
}
