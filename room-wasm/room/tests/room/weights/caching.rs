use futures::executor::block_on;
use pooled_protocol::options::ModelName;
use pooled_room::weights::{is_lent, lent_models, remove_lent};
use sha2::{Digest, Sha256};

use super::rig::{CHUNK, FILE, Rig, SIZE, noise};
use super::stock::Disk;

/// A chunk's file.
const STORED: usize = CHUNK + 32;

/// In a new room, as a new process. Returns the bytes fetched.
fn load(disk: &Disk, name: &str, file: &[u8]) -> usize {
    let mut rig = Rig::with(file.into(), |manifest| manifest.name = name.into());
    let lender = rig.lender(|stock| stock.disk = Some(disk.clone()));
    rig.load(&lender, 0..file.len()).iter().sum()
}

fn listed(disk: &Disk) -> Vec<(String, usize)> {
    let models = block_on(lent_models(disk)).into_iter();
    models.map(|model| (model.name.to_string(), model.bytes as usize)).collect()
}

#[test]
fn the_stored_format_is_a_chunk_and_its_hash() {
    let (disk, hash) = (Disk::new(u64::MAX), Sha256::digest(b"weights"));
    load(&disk, "tiny-1.7b", b"weights");
    let files = disk.files.take().into_iter().map(|(name, file)| (name, file.bytes));
    let chunk = (format!("{}~tiny-1.7b", hex::encode(hash)), [&b"weights"[..], &hash].concat());
    assert_eq!(files.collect::<Vec<_>>(), [chunk, ("used~tiny-1.7b".into(), Vec::new())]);
}

#[test]
fn a_later_room_fetches_only_what_has_changed_or_is_damaged() {
    let disk = Disk::new(u64::MAX);
    assert_eq!([(); 2].map(|()| load(&disk, "tiny", &FILE)), [SIZE, 0]);

    let damages: [fn(&mut Vec<u8>); 3] = [|b| b.truncate(9), |b| b[9] ^= 1, |b| b.push(0)];
    let mut files = disk.files.borrow_mut();
    let whole = files.values_mut().filter(|file| file.bytes.len() == STORED);
    whole.zip(damages).for_each(|(file, damage)| damage(&mut file.bytes));
    drop(files);
    assert_eq!([(); 2].map(|()| load(&disk, "tiny", &FILE)), [3 * CHUNK, 0]);

    let mut changed = FILE.clone();
    changed[SIZE - 1] ^= 1;
    assert_eq!(load(&disk, "tiny", &changed), 1_000);
}

#[test]
fn the_model_that_was_used_longest_ago_gives_way() {
    let disk = Disk::new(5 * CHUNK as u64 - 1);
    let [a, b, c] = [2, 3, 4].map(|seed| noise(seed, 2 * CHUNK));
    let loads = [("a", &a), ("b", &b), ("a", &a), ("c", &c)];
    let fetched = loads.map(|(name, file)| load(&disk, name, file) / CHUNK);
    assert_eq!(fetched, [2, 2, 0, 2]);
    assert_eq!(listed(&disk), [("lent:a".into(), 2 * STORED), ("lent:c".into(), 2 * STORED)]);
}

#[test]
fn a_share_beyond_the_bound_or_the_quota_loads_and_keeps_a_part() {
    let (file, room) = (&FILE[..3 * CHUNK], 2 * CHUNK + (1 << 20));
    let mut short_of_quota = Disk::new(u64::MAX);
    short_of_quota.quota = room;
    for disk in [Disk::new(room as u64), short_of_quota] {
        assert_eq!([(); 2].map(|()| load(&disk, "tiny", file) / CHUNK), [3, 1]);
        assert_eq!(disk.bytes(), 2 * STORED);
    }
    let off = Disk::new(0);
    assert_eq!((load(&off, "tiny", file), off.files.borrow().len()), (3 * CHUNK, 0));
}

#[test]
fn a_full_quota_makes_room_for_the_present_model() {
    let mut disk = Disk::new(u64::MAX);
    disk.quota = 2 * CHUNK + (1 << 20);
    let [old, new] = [2, 3].map(|seed| noise(seed, 2 * CHUNK));
    let fetched = [("old", &old), ("new", &new), ("new", &new)];
    assert_eq!(fetched.map(|(name, file)| load(&disk, name, file) / CHUNK), [2, 2, 0]);
}

#[test]
fn a_model_is_listed_under_a_plain_name_and_removed_alone() {
    let disk = Disk::new(u64::MAX);
    for name in ["tiny", "tiny-2", "../../.ssh/x~y\n", ".."] {
        load(&disk, name, b"weights");
    }
    let names = |disk| listed(disk).into_iter().map(|(name, _)| name).collect::<Vec<_>>();
    assert_eq!(names(&disk), ["lent:model", "lent:ssh-x-y", "lent:tiny", "lent:tiny-2"]);

    let name: ModelName = "lent:tiny".parse().unwrap();
    assert!(is_lent(&name) && !is_lent(&"tiny".parse().unwrap()));
    assert_eq!(block_on(remove_lent(&disk, &name)), Ok(39));
    assert_eq!(names(&disk), ["lent:model", "lent:ssh-x-y", "lent:tiny-2"]);
}
