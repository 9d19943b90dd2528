//! Where a native lender finds weights, beside the room's devices.

use pooled_protocol::Millis;
use pooled_protocol::link::Network;
use pooled_protocol::weights::Pin;
use pooled_room::hub::{Shelf, Wanted};
use pooled_room::weights::{Server, Supplies};

use super::http::{HubClient, hub_endpoint, is_offline};
use super::{HubCache, LentFolder, LocalFiles, TokioNetwork};

pub struct NativeSupplies {
    /// The invite's.
    pub origin: String,
}

impl Supplies for NativeSupplies {
    type Http = HubClient;
    type Kept = LocalFiles;
    type Folder = LentFolder;

    async fn sleep(&self, duration: Millis) {
        TokioNetwork.sleep(duration).await;
    }

    fn origin(&self) -> Option<Server<HubClient>> {
        Some(Server { url: self.origin.clone(), http: HubClient::for_origin() })
    }

    fn hub(&self) -> Option<Server<HubClient>> {
        (!is_offline()).then(|| Server { url: hub_endpoint(), http: HubClient::anonymous() })
    }

    async fn kept(&self, pin: &Pin, file: &str) -> Option<LocalFiles> {
        HubCache::standard().recall(&Wanted::pinned(pin, file), Some(&pin.commit)).await
    }

    async fn folder(&self) -> Option<LentFolder> {
        LentFolder::standard()
    }
}
