//! The crate as a room uses it, against stages that follow a script.

mod answers;
mod assets;
mod cache;
mod harness;
mod prompts;
mod recovery;
mod ring;
mod sampling;
mod shield;
mod smollm2;
mod speculation;
mod stages;
mod templates;
mod tools;
