//! OpenAI's Chat Completions.

mod read;
mod write;

pub use self::read::read;
