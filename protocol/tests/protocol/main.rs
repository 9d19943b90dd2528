mod invites;
mod links;
mod options;
mod pair;
mod requests;
mod wire;
