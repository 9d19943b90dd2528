//! A project's files.

use std::collections::BTreeMap;
use std::sync::Arc;

/// By path, such as `js/game.js`. A copy shares the contents, so a snapshot is cheap.
pub type Files = BTreeMap<String, Arc<[u8]>>;
