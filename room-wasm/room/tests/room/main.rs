mod chat;
mod context;
mod door;
mod loading;
mod queue;
mod selection;
mod simulation;
mod table;
