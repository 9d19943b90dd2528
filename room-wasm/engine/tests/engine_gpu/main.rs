//! The GPU executor, in every variant, against the CPU executor.

mod attention;
mod budget;
mod failures;
mod products;
mod sampling;
mod twins;
