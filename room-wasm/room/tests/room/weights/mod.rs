//! How a lender comes by its weights, against mock sources and a clock that jumps.

mod caching;
mod hostile;
mod rig;
mod sources;
mod stock;

pub use self::stock::Stock;
