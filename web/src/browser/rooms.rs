//! The host's saved rooms, in IndexedDB, which plain http has too.

use std::pin::pin;

use futures::future::{Either, select};
use idb::{Database, KeyRange, ObjectStore, Transaction, TransactionMode};
use js_sys::{Array, Date};
use leptos::prelude::window;
use pooled_protocol::Millis;
use pooled_protocol::chat::ExchangeId;
use pooled_protocol::link::{BrowserNetwork, Network};
use wasm_bindgen::prelude::*;

use crate::saved::{Ledger, Overtaken, Record, Stored, Unreadable, Write};

const DATABASE: &str = "pooled.rooms";
const DATABASE_VERSION: u32 = 1;
/// By a room's id.
const RECORDS: &str = "rooms";
/// By a room's id and the exchange's.
const EXCHANGES: &str = "exchanges";
/// Some browsers never answer where storage is off.
const OPENS_WITHIN: Millis = 15_000;

pub struct Rooms(Database);

#[derive(Clone, PartialEq)]
pub enum Failure {
    /// With the browser's words.
    Unavailable(String),
    Full,
    Unreadable(Unreadable),
    Overtaken,
    /// The stored room could not be read when this one opened, and now can.
    Unrestored,
    Undeleted,
}

struct Stores {
    records: ObjectStore,
    exchanges: ObjectStore,
}

impl Rooms {
    pub async fn open() -> Result<Self, Failure> {
        let database = Database::builder(DATABASE)
            .version(DATABASE_VERSION)
            .add_object_store(ObjectStore::builder(RECORDS))
            .add_object_store(ObjectStore::builder(EXCHANGES));
        match select(pin!(database.build()), pin!(BrowserNetwork.sleep(OPENS_WITHIN))).await {
            Either::Left((database, _)) => Ok(Self(database?)),
            Either::Right(_) => Err(Failure::Unavailable("it does not answer".into())),
        }
    }

    /// With their ids, the latest first.
    pub async fn list(&self) -> Result<Vec<(String, Result<Record, Unreadable>)>, Failure> {
        let read = async |stores: Stores| entries(&stores.records, None).await;
        let entries = self.transact(TransactionMode::ReadOnly, read).await?.into_iter();
        let rooms = entries.filter_map(|(id, text)| Some((id.as_string()?, Record::read(&text))));
        let mut rooms: Vec<_> = rooms.collect();
        rooms.sort_by_key(|(_, it)| std::cmp::Reverse(it.as_ref().ok().map(|it| it.saved_at)));
        Ok(rooms)
    }

    pub async fn read(&self, room: &str) -> Result<Option<Stored>, Failure> {
        let read = async |stores: Stores| {
            let Some(record) = stores.record(room).await? else { return Ok(None) };
            let exchanges = entries(&stores.exchanges, Some(chat_of(room)?)).await?;
            let id = |key| Some(ExchangeId(Array::from(&key).get(1).as_f64()? as u64));
            let exchanges = exchanges.into_iter().filter_map(|(key, text)| Some((id(key)?, text)));
            Stored::read(&record, exchanges).map(Some).map_err(Failure::Unreadable)
        };
        self.transact(TransactionMode::ReadOnly, read).await
    }

    /// Stores what `ledger` has not yet, and with the same stroke removes the room `replaced`.
    pub async fn write(
        &self,
        room: &str,
        ledger: &mut Ledger,
        replaced: Option<&str>,
    ) -> Result<(), Failure> {
        let write = async |stores: Stores| {
            let write = ledger.write(stores.record(room).await?.as_deref(), Date::now() as u64);
            let write = write.map_err(|Overtaken| Failure::Overtaken)?;
            let Some(Write { record, exchanges }) = write else { return Ok(false) };
            replaced.map(|replaced| stores.delete(replaced)).transpose()?;
            for (id, text) in exchanges {
                let key = key(room, id.0 as f64);
                match text {
                    Some(text) => drop(stores.exchanges.put(&text.into(), Some(&key))?),
                    None => drop(stores.exchanges.delete(key)?),
                }
            }
            stores.records.put(&record.into(), Some(&room.into()))?;
            Ok(true)
        };
        if self.transact(TransactionMode::ReadWrite, write).await? {
            ledger.written();
        }
        Ok(())
    }

    pub async fn delete(&self, room: &str) -> Result<(), Failure> {
        self.transact(TransactionMode::ReadWrite, async |stores| stores.delete(room)).await
    }

    /// All of `work` is stored, or none.
    async fn transact<T>(
        &self,
        mode: TransactionMode,
        work: impl AsyncFnOnce(Stores) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let transaction = self.0.transaction(&[RECORDS, EXCHANGES], mode)?;
        let records = transaction.object_store(RECORDS)?;
        let exchanges = transaction.object_store(EXCHANGES)?;
        // Awaiting a transaction uses it up, and only it knows why it was aborted.
        let witness: Transaction = records.transaction();
        let ending = transaction.into_future();
        let outcome = work(Stores { records: records.clone(), exchanges }).await;
        if outcome.is_err() {
            _ = records.transaction().abort();
        }
        let is_committed = ending.await.is_ok_and(|end| end.is_committed());
        match (outcome, witness.error()) {
            (Ok(value), _) if is_committed => Ok(value),
            (_, Some(cause)) => Err(idb::Error::DomException(cause).into()),
            (outcome, None) => outcome.and(Err(Failure::Unavailable("it gave up a write".into()))),
        }
    }
}

impl Drop for Rooms {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Asks the browser not to evict this site's data when the disk runs low.
pub async fn ask_to_persist() {
    let storage = window().navigator().storage();
    if !storage.is_undefined()
        && let Ok(answer) = storage.persist()
    {
        _ = answer.await;
    }
}

impl Stores {
    async fn record(&self, room: &str) -> Result<Option<String>, Failure> {
        Ok(self.records.get(JsValue::from(room))?.await?.map(text))
    }

    fn delete(&self, room: &str) -> Result<(), Failure> {
        self.exchanges.delete(chat_of(room)?)?;
        self.records.delete(JsValue::from(room))?;
        Ok(())
    }
}

impl From<idb::Error> for Failure {
    fn from(error: idb::Error) -> Self {
        match error {
            idb::Error::DomException(cause) => match cause.name().as_str() {
                "QuotaExceededError" => Self::Full,
                "VersionError" => Self::Unreadable(Unreadable::Newer),
                _ => Self::Unavailable(cause.message().trim_end_matches('.').into()),
            },
            idb::Error::IndexedDbNotFound(_) | idb::Error::IndexedDbOpenFailed(_) => {
                Self::Unavailable("it is turned off for this site".into())
            }
            error => Self::Unavailable(error.to_string()),
        }
    }
}

async fn entries(
    store: &ObjectStore,
    range: Option<KeyRange>,
) -> Result<Vec<(JsValue, String)>, Failure> {
    let keys = store.get_all_keys(range.clone().map(Into::into), None)?.await?;
    let values = store.get_all(range.map(Into::into), None)?.await?;
    Ok(keys.into_iter().zip(values.into_iter().map(text)).collect())
}

/// What is no text reads as damaged.
fn text(value: JsValue) -> String {
    value.as_string().unwrap_or_default()
}

fn key(room: &str, exchange: f64) -> JsValue {
    Array::of2(&room.into(), &exchange.into()).into()
}

fn chat_of(room: &str) -> Result<KeyRange, idb::Error> {
    KeyRange::bound(&key(room, 0.0), &key(room, f64::INFINITY), None, None)
}
