//! Anthropic's Messages.

mod history;
mod read;
mod tools;
mod write;

pub use self::read::{read, read_prompt};
