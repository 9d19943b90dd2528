//! Models on both executors.
