//! Runs a stage: a range of a model's layers with its caches. Knows no text and no network.

mod architecture;
pub mod bench;
pub mod cpu;
mod device;
mod files;
#[cfg(feature = "fixtures")]
pub mod fixtures;
pub mod gpu;
pub mod graph;
mod load;
mod model;
#[cfg(feature = "fixtures")]
mod snapshot;
mod source;
mod stage;
mod synthetic;
mod weight_type;

pub use device::Device;
pub use files::parts::PartName;
pub use model::Model;
pub use source::{FileInfo, NoFiles, Source};
pub use stage::{LoadedStage, StagePlan};
pub use weight_type::WeightType;
