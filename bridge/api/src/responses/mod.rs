//! OpenAI's Responses.

mod input;
mod items;
mod read;
mod store;
pub mod stored;
mod tools;
mod write;

pub use self::read::{read, read_prompt};
pub use self::store::Store;
