//! The room: its rules, and the two loops that run them on any platform.
//!
//! [`host`] runs the links and the [`Room`]'s rules. [`runner::serve`] runs the model in another
//! Worker or thread, since a pass can block for seconds while heartbeats and counting must go on.
//! The two exchange only [`runner::Order`]s and [`runner::Report`]s.

mod alarm;
pub mod budget;
pub mod context;
pub mod dealer;
mod host;
pub mod hub;
pub mod layers;
pub mod lender;
pub mod loading;
pub mod mesh;
pub mod pledge;
mod rules;
pub mod runner;
pub mod weights;

pub use host::{Channel, Hosting, host};
pub use pooled_engine::{Device, FileInfo, LoadedStage, Source, bench, cpu};
pub use pooled_generate::Vocabulary;
pub use rules::{Action, Input, Room};
