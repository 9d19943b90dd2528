//! The bridge behind real HTTP, before a scripted room. Tests of time use in-memory pipes and a
//! paused clock; the others use loopback.

mod access;
mod apis;
mod banner;
mod bodies;
mod chat;
mod client;
mod connections;
mod counting;
mod harness;
mod limits;
mod messages;
mod metrics;
mod plans;
mod pool;
mod queue;
mod responses;
mod room;
mod routes;
mod script;
mod upstream;
mod warnings;
