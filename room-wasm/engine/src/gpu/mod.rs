//! The GPU executor: `wgpu` and our WGSL, the same in a browser and natively.
//!
//! A graph is planned once into dispatches with their pipelines and bind groups. A step writes a few
//! small inputs, encodes that plan again and reads back one result. See `docs/engine.md`.

mod attention;
mod bandwidth;
mod batch;
mod device;
mod dispatch;
mod embedding;
mod executor;
mod kernel;
mod memory;
mod plan;
mod product;
mod repack;
mod sampler;
mod slots;
mod sources;
mod tune;
mod variant;
mod weights;

pub use device::{Counters, Gpu};
pub use executor::GpuExecutor;
pub use sources::shader_sources;
pub use variant::Variant;
