//! Against a mock of each kind of server.

mod answers;
mod bodies;
mod faults;
mod finding;
mod harness;
mod tools;
