//! What a lender accepts of a manifest.

use pooled_protocol::options::is_plain_segment;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::weights::{Manifest, Pin};

/// The largest published models have some 160 files, of 50 GB at most.
const MOST_FILES: usize = 1_024;
const LARGEST_FILE: u64 = 1 << 40;
const LONGEST_NAME: usize = 1_024;

pub fn check(manifest: &Manifest) -> Result<(), Problem> {
    let files = &manifest.files;
    let fault = if files.len() > MOST_FILES {
        format!("more than {MOST_FILES} files")
    } else if files.iter().any(|&(_, size)| size > LARGEST_FILE) {
        "a file of over a terabyte".into()
    } else if files.iter().any(|(name, _)| name.len() > LONGEST_NAME) {
        format!("a file's name of over {LONGEST_NAME} bytes")
    } else {
        return Ok(());
    };
    Err(refusal(&fault))
}

pub fn refusal(fault: &str) -> Problem {
    Problem::new(Code::ModelUnsupported, format!("The host's model has {fault}: pick another."))
}

/// The manifest's pin, if it and the files' names mean only themselves in a URL and in a folder.
/// A branch's name is no pin, since what it names can change.
pub fn sound_pin(manifest: &Manifest) -> Option<&Pin> {
    let pin @ Pin { repo, commit, folder } = manifest.provenance.pin.as_ref()?;
    let is_plain = |path: &str| path.len() <= LONGEST_NAME && path.split('/').all(is_plain_segment);
    let is_sound = is_plain(repo)
        && repo.split('/').count() == 2
        && commit.len() == 40
        && commit.bytes().all(|digit| digit.is_ascii_hexdigit())
        && (folder.is_empty() || folder.strip_suffix('/').is_some_and(is_plain))
        && manifest.files.iter().all(|(name, _)| is_plain_segment(name));
    is_sound.then_some(pin)
}
