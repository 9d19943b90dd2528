//! The bridge behind real HTTP, before a scripted room. Tests of time use in-memory pipes and a
//! paused clock; the others use loopback.

mod access;
mod client;
mod connections;
mod harness;
mod limits;
mod queue;
mod reading;
mod room;
mod routes;
mod writing;
