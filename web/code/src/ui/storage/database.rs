//! Projects in IndexedDB. Each change is one transaction, so a crash leaves the save before it.

use idb::builder::ObjectStoreBuilder;
use idb::{KeyRange, Query, Transaction, TransactionMode};
use js_sys::Uint8Array;
use wasm_bindgen::{JsCast, JsValue};
use web_sys::FileSystemDirectoryHandle;

use crate::saved::{Blobs, Head, Save, Unreadable};

const NAME: &str = "pooled-code";
/// All by a project's id, but for the contents, which are by `ID/NUMBER`.
const HEADS: &str = "heads";
const BODIES: &str = "bodies";
const FOLDERS: &str = "folders";
const BLOBS: &str = "blobs";
const STORES: [&str; 4] = [HEADS, BODIES, FOLDERS, BLOBS];

pub struct Database(idb::Database);

pub struct Stored {
    pub head: Head,
    pub body: String,
    pub blobs: Blobs,
    pub folder: Option<FileSystemDirectoryHandle>,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum Failure {
    #[error("Another tab has changed or deleted this project.")]
    Overtaken,
    #[error("The browser's storage is full: delete a project or a model.")]
    Full,
    #[error(
        "The projects in this browser were saved by a newer Pooled, and are left as they are: update Pooled."
    )]
    Newer,
    #[error("The browser's storage cannot be used ({0}).")]
    Refused(String),
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
}

impl Database {
    pub async fn open() -> Result<Self, Failure> {
        let stores = STORES.map(ObjectStoreBuilder::new).into_iter();
        let builder = stores
            .fold(idb::Database::builder(NAME).version(1), |it, store| it.add_object_store(store));
        Ok(Self(builder.build().await?))
    }

    pub async fn heads(&self) -> Result<Vec<Result<Head, Unreadable>>, Failure> {
        let reading = self.0.transaction(&[HEADS], TransactionMode::ReadOnly)?;
        let heads = reading.object_store(HEADS)?.get_all(None, None)?.await?;
        Ok(heads.iter().map(|json| Head::read(&json.as_string().unwrap_or_default())).collect())
    }

    pub async fn read(&self, id: &str) -> Result<Stored, Failure> {
        let reading = self.0.transaction(&STORES, TransactionMode::ReadOnly)?;
        let head = head(&reading, id).await?.ok_or(Failure::Overtaken)?;
        let body =
            get(&reading, BODIES, id).await?.and_then(|json| json.as_string()).unwrap_or_default();
        let folder = get(&reading, FOLDERS, id).await?.map(JsCast::unchecked_into);
        let store = reading.object_store(BLOBS)?;
        let keys = store.get_all_keys(Some(blobs_of(id)?), None)?.await?;
        let contents = store.get_all(Some(blobs_of(id)?), None)?.await?;
        let blobs = keys.iter().zip(contents).filter_map(|(key, content)| {
            let number = key.as_string()?.rsplit_once('/')?.1.parse().ok()?;
            Some((number, content.dyn_ref::<Uint8Array>()?.to_vec().into()))
        });
        Ok(Stored { head, body, blobs: blobs.collect(), folder })
    }

    /// The check and the writes share a transaction, which needs no lock between tabs.
    pub async fn write(
        &self,
        save: &Save,
        folder: Option<&FileSystemDirectoryHandle>,
    ) -> Result<(), Failure> {
        let id = &save.head.id;
        let write = async |writing: &Transaction| {
            if head(writing, id).await?.map_or(0, |head| head.saves) + 1 != save.head.saves {
                return Err(Failure::Overtaken);
            }
            let put = |store, key: &str, value: &JsValue| {
                writing.object_store(store)?.put(value, Some(&key.into()))
            };
            put(HEADS, id, &save.head.json().into())?;
            put(BODIES, id, &save.ledger.body().into())?;
            folder.map(|folder| put(FOLDERS, id, folder)).transpose()?;
            for (number, content) in &save.added {
                put(BLOBS, &format!("{id}/{number}"), &Uint8Array::from(&content[..]))?;
            }
            for number in &save.dropped {
                writing.object_store(BLOBS)?.delete(JsValue::from(format!("{id}/{number}")))?;
            }
            Ok(())
        };
        self.change(write).await
    }

    pub async fn delete(&self, id: &str) -> Result<(), Failure> {
        let delete = async |writing: &Transaction| {
            for store in [HEADS, BODIES, FOLDERS] {
                writing.object_store(store)?.delete(JsValue::from(id))?;
            }
            writing.object_store(BLOBS)?.delete(blobs_of(id)?)?;
            Ok(())
        };
        self.change(delete).await
    }

    async fn change(
        &self,
        change: impl AsyncFnOnce(&Transaction) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let writing = self.0.transaction(&STORES, TransactionMode::ReadWrite)?;
        if let Err(failure) = change(&writing).await {
            _ = writing.abort();
            return Err(failure);
        }
        // A quota is the one thing that aborts a transaction with no request having failed.
        if writing.await?.is_committed() { Ok(()) } else { Err(Failure::Full) }
    }
}

/// Asks the browser not to evict this site's data when the disk runs low. Plain http cannot.
pub fn ask_to_persist() {
    let storage = leptos::prelude::window().navigator().storage();
    if !storage.is_undefined() {
        _ = storage.persist();
    }
}

async fn get(reading: &Transaction, store: &str, id: &str) -> Result<Option<JsValue>, Failure> {
    Ok(reading.object_store(store)?.get(JsValue::from(id))?.await?)
}

async fn head(reading: &Transaction, id: &str) -> Result<Option<Head>, Failure> {
    let json = get(reading, HEADS, id).await?.and_then(|json| json.as_string());
    Ok(json.as_deref().map(Head::read).transpose()?)
}

/// `0` is the character after `/`.
fn blobs_of(id: &str) -> Result<Query, idb::Error> {
    Ok(KeyRange::bound(&format!("{id}/").into(), &format!("{id}0").into(), None, Some(true))?
        .into())
}

impl From<idb::Error> for Failure {
    fn from(cause: idb::Error) -> Self {
        match &cause {
            idb::Error::DomException(it) if it.name() == "VersionError" => Self::Newer,
            idb::Error::DomException(it) if it.name() == "QuotaExceededError" => Self::Full,
            _ => Self::Refused(cause.to_string()),
        }
    }
}
