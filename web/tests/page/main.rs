//! The page's pure parts. What they look like in a browser is tested with the whole system.

mod agents;
mod chat;
mod draft;
mod markdown;
mod picker;
mod pool;
mod query;
mod report;
mod saved;
mod session;
mod wording;
