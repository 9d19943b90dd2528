//! The GPU executor, in every variant, against the CPU executor.

mod ahead;
mod attention;
mod bench;
mod budget;
mod catalogue;
mod delta_net;
mod drafts;
mod experts;
mod failures;
mod integers;
mod picks;
mod products;
mod sampling;
mod twins;
mod weight_types;
