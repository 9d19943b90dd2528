//! Turns a request into events. It knows no engine, runtime or browser.
//!
//! The two halves share only serializable values, so that they can live in different Workers:
//!
//! - The [`Prompter`] stays with the room's rules and answers while a generation runs. It renders
//!   the model's chat template, tokenizes, and makes a [`Job`].
//! - The [`Generator`] stays with the model. It drives a stage, which may be a whole ring of
//!   devices, through a job and tells a [`Listener`] what comes of it.

mod answer;
mod choice;
mod contract;
mod dialect;
#[cfg(feature = "fixtures")]
pub mod fixtures;
mod generator;
mod guide;
mod history;
mod job;
mod lark;
mod prefix;
mod prompter;
mod sampler;
mod shield;
mod speculation;
mod template;
mod text_stream;
mod tokenizer;
mod vocabulary;

pub use generator::{Generator, Listener};
pub use job::Job;
pub use prompter::Prompter;
pub use vocabulary::Vocabulary;
