//! The page's pure parts. What they look like in a browser is tested with the whole system.

mod draft;
mod markdown;
mod pool;
mod query;
mod session;
mod wording;
