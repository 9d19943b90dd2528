//! Checks the answers that the tests keep, and both executors, against llama.cpp; or rewrites
//! those answers.
//!
//! `SCRIPTS` is a folder of `make_tiny.py`, `smollm.py`, `logits.py` and `reference.py`, and
//! `PYTHON` runs them. With `--keep`, models and llama.cpp's logits stay in `FOLDER`, and a later run
//! takes the logits from there.

#[path = "../../tests/engine_model/cases.rs"]
mod cases;
mod compare;
mod deep;
#[path = "../../tests/engine_model/guesses.rs"]
mod guesses;
mod kept;
mod oracle;
#[path = "../../tests/engine_model/ring.rs"]
mod ring;

use std::path::Path;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use self::oracle::Oracle;

const USAGE: &str = "usage: engine_oracle SCRIPTS PYTHON [--keep FOLDER] [--rewrite | PART...], \
                     where the parts are kept, tiny, draft, smollm2, real and deep";

type Part = fn(&Oracle) -> Result<()>;

const PARTS: [(&str, Part); 6] = [
    ("kept", kept::check),
    ("tiny", compare::tiny),
    ("draft", compare::draft_layers),
    ("smollm2", compare::smollm2),
    ("real", compare::real_widths),
    ("deep", deep::compare),
];

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let temporary = TempDir::new()?;
    let (oracle, names) = match &arguments[..] {
        [scripts, python, "--keep", folder, names @ ..] => {
            (Oracle::new(scripts, python, Path::new(folder))?, names)
        }
        [scripts, python, names @ ..] => (Oracle::new(scripts, python, temporary.path())?, names),
        _ => bail!(USAGE),
    };
    let named = |name| PARTS.into_iter().find(|part| part.0 == name).context(USAGE);
    let parts = match names {
        ["--rewrite"] => return kept::rewrite(&oracle),
        [] => PARTS.into(),
        _ => names.iter().copied().map(named).collect::<Result<Vec<_>>>()?,
    };
    parts.into_iter().try_for_each(|(_, part)| part(&oracle))
}
