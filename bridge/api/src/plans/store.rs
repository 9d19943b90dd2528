//! Weekly usage on disk. A thread of its own writes it, so that no request waits for the disk.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};
use std::{fs, iter, thread};

use redb::{
    Database, ReadOnlyDatabase, ReadableDatabase, ReadableTable, TableDefinition, TableError,
};

use crate::admission::{Used, WeekTotal};

const VERSION: u64 = 1;
const FORMAT: TableDefinition<&str, u64> = TableDefinition::new("format");
/// From a week's end and a workspace to its tokens and requests.
const WEEKS: TableDefinition<(u64, &str), (u64, u64)> = TableDefinition::new("weeks");

/// The pace of writes in a flood of requests, which would otherwise keep a core and the disk busy.
const PACE: Duration = Duration::from_millis(50);
/// How far writes may run ahead of that pace, so that those of an ordinary room never wait.
const BURST: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(
        "another bridge is using {0}, and two would miscount: \
         stop it, or give this one its own POOLED_HOME"
    )]
    InUse(PathBuf),
    #[error("{0} is of a newer Pooled (version {1} of the store): update Pooled")]
    Newer(PathBuf, u64),
    #[error("{0} cannot be used ({1}): move it away to count from 0, or set POOLED_HOME")]
    Unusable(PathBuf, redb::Error),
}

pub struct Store(Sender<Order>);

enum Order {
    Put(WeekTotal),
    /// Dropped after the next write.
    Flush(Sender<()>),
}

struct Writer {
    path: PathBuf,
    /// After a failed write it must be opened anew.
    database: Option<Database>,
    unwritten: HashMap<(u64, Arc<str>), Used>,
}

impl Store {
    pub fn open(path: &Path) -> Result<(Self, Vec<WeekTotal>), StoreError> {
        let failed = |error| match error {
            redb::Error::DatabaseAlreadyOpen => StoreError::InUse(path.into()),
            error => StoreError::Unusable(path.into(), error),
        };
        let check = |version| match version {
            Some(version) if version > VERSION => Err(StoreError::Newer(path.into(), version)),
            _ => Ok(()),
        };
        // Opening to write changes the file. Only one that a crash has left cannot be read without.
        if let Ok(database) = ReadOnlyDatabase::open(path) {
            check(version(&database).map_err(failed)?)?;
        }
        let database = create(path).map_err(failed)?;
        check(version(&database).map_err(failed)?)?;
        let past = prepare(&database).map_err(failed)?;

        let writer =
            Writer { path: path.into(), database: Some(database), unwritten: HashMap::new() };
        let (orders, inbox) = channel();
        thread::spawn(move || writer.run(&inbox));
        Ok((Self(orders), past))
    }

    pub fn put(&self, total: WeekTotal) {
        let _ = self.0.send(Order::Put(total));
    }

    pub fn flush(&self) {
        let (written, wait) = channel();
        let _ = self.0.send(Order::Flush(written));
        let _ = wait.recv();
    }
}

impl Writer {
    /// All that comes during one write goes into the next.
    fn run(mut self, inbox: &Receiver<Order>) {
        let mut due = Instant::now();
        while let Ok(first) = inbox.recv() {
            let mut flushes = Vec::new();
            for order in iter::once(first).chain(inbox.try_iter()) {
                match order {
                    Order::Put(WeekTotal { workspace, resets_at, used }) => {
                        self.unwritten.insert((resets_at, workspace), used);
                    }
                    Order::Flush(written) => flushes.push(written),
                }
            }
            let was_working = self.database.is_some();
            if let (Err(error), true) = (self.write(), was_working) {
                let cause = format!("{}: {error}", self.path.display());
                tracing::error!(cause, "usage is counted in memory until it can be written again");
            }
            drop(flushes);
            due = due.max(Instant::now()) + PACE;
            thread::sleep(due.saturating_duration_since(Instant::now() + BURST));
        }
    }

    fn write(&mut self) -> Result<(), redb::Error> {
        if self.unwritten.is_empty() {
            return Ok(());
        }
        let database = self.database.take().map_or_else(|| create(&self.path), Ok)?;
        let transaction = database.begin_write()?;
        let mut weeks = transaction.open_table(WEEKS)?;
        for ((resets_at, workspace), used) in &self.unwritten {
            weeks.insert((*resets_at, &**workspace), (used.tokens, used.requests))?;
        }
        drop(weeks);
        transaction.commit()?;
        self.unwritten.clear();
        self.database = Some(database);
        Ok(())
    }
}

fn create(path: &Path) -> Result<Database, redb::Error> {
    path.parent().map(fs::create_dir_all).transpose()?;
    Ok(Database::create(path)?)
}

fn version(database: &impl ReadableDatabase) -> Result<Option<u64>, redb::Error> {
    match database.begin_read()?.open_table(FORMAT) {
        Err(TableError::TableDoesNotExist(_)) => Ok(None),
        format => Ok(format?.get("version")?.map(|version| version.value())),
    }
}

/// Marks the store as ours, and reads it.
fn prepare(database: &Database) -> Result<Vec<WeekTotal>, redb::Error> {
    let transaction = database.begin_write()?;
    transaction.open_table(FORMAT)?.insert("version", VERSION)?;
    let mut past = Vec::new();
    for entry in transaction.open_table(WEEKS)?.iter()? {
        let (week, used) = entry?;
        let ((resets_at, workspace), (tokens, requests)) = (week.value(), used.value());
        let (workspace, used) = (workspace.into(), Used { tokens, requests });
        past.push(WeekTotal { workspace, resets_at, used });
    }
    transaction.commit()?;
    Ok(past)
}
