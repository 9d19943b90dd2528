//! The GPU executor, in every variant, against the CPU executor.

mod attention;
mod budget;
mod catalogue;
mod delta_net;
mod experts;
mod failures;
mod products;
mod sampling;
mod twins;
mod weight_types;
