//! An OpenAI-compatible server as a room's generator.
