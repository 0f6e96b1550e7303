//! A deterministic simulator and model checker for PostgreSQL's heap.
