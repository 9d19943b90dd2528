//! Code mode's logic, with no browser.

mod agent;
mod archive;
mod bundle;
mod console;
mod desk;
mod history;
mod paths;
mod saved;
mod sharing;
mod tools;
mod typed;
mod undo;
