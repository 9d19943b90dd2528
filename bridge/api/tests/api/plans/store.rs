//! The stored format of weekly usage.

use std::path::Path;
use std::time::SystemTime;

use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};
use serde_json::json;

use super::*;

const FORMAT: TableDefinition<&str, u64> = TableDefinition::new("format");
const WEEKS: TableDefinition<(u64, &str), (u64, u64)> = TableDefinition::new("weeks");

/// With a store in which `lab` has used 500 tokens in 7 requests, and more the week before.
fn folder(version: u64) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("policy.toml"), usual("", "")).unwrap();
    let database = Database::create(folder.path().join("usage.redb")).unwrap();
    let transaction = database.begin_write().unwrap();
    transaction.open_table(FORMAT).unwrap().insert("version", version).unwrap();
    for (week, used) in [(MONDAY, (500, 7)), (MONDAY - 7 * 86_400, (9_000, 90))] {
        transaction.open_table(WEEKS).unwrap().insert((week, "lab"), used).unwrap();
    }
    transaction.commit().unwrap();
    folder
}

fn refusal(folder: &Path) -> String {
    let opened =
        Plans::open(&folder.join("policy.toml"), &folder.join("usage.redb"), SystemTime::now);
    opened.err().expect("it is refused").to_string()
}

#[tokio::test(start_paused = true)]
async fn version_1_is_read_and_written_without_a_shutdown() {
    let mut team = Team::open(folder(1)).await;
    team.answered(json!({}), &hello()).await;
    assert_eq!(team.used().await, [514, 8]);

    let copy = team.folder.path().join("as a crash leaves it");
    fs::copy(team.folder.path().join("usage.redb"), &copy).unwrap();
    let database = Database::open(copy).unwrap();
    let stored = database.begin_read().unwrap();
    assert_eq!(stored.open_table(FORMAT).unwrap().get("version").unwrap().unwrap().value(), 1);
    assert_eq!(
        stored.open_table(WEEKS).unwrap().get((MONDAY, "lab")).unwrap().unwrap().value(),
        (514, 8)
    );
}

#[tokio::test(start_paused = true)]
async fn a_second_bridge_is_refused() {
    let team = Team::on_plan("").await;
    let refusal = refusal(team.folder.path());
    assert!(refusal.contains("another bridge") && refusal.contains("usage.redb"), "{refusal}");
}

#[tokio::test]
async fn a_newer_or_damaged_store_is_refused_and_left_as_it_is() {
    for (cause, damage) in [("newer Pooled", None), ("cannot be used", Some("no database"))] {
        let folder = folder(2);
        let path = folder.path().join("usage.redb");
        damage.into_iter().for_each(|text| fs::write(&path, text.repeat(999)).unwrap());
        let before = fs::read(&path).unwrap();
        assert!(refusal(folder.path()).contains(cause), "{}", refusal(folder.path()));
        assert!(fs::read(&path).unwrap() == before, "{cause}");
    }
}
