//! The GPU executor: `wgpu` and our WGSL, the same in a browser and natively.
//!
//! A graph is planned once into dispatches with their pipelines and bind groups. A step writes a few
//! small inputs, encodes that plan again and reads back one result. See `docs/engine.md`.

mod attention;
mod batch;
mod cost;
mod delta_net;
mod device;
mod dispatch;
mod draft;
mod embedding;
mod executor;
mod experts;
mod form;
#[cfg(not(target_arch = "wasm32"))]
mod headroom;
mod kernel;
mod memory;
mod pace;
mod plan;
mod product;
mod profile;
mod repack;
mod roofline;
mod sampler;
mod slots;
#[cfg(feature = "fixtures")]
mod snapshot;
mod sources;
mod step;
mod tune;
mod variant;
mod weights;

pub use device::{Counters, Gpu};
pub use executor::GpuExecutor;
pub use profile::{Recording, Span, Tally};
pub use sources::shader_sources;
pub use variant::Variant;
