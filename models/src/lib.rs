//! The heap designs that heapsim can check, one module each.
//!
//! Invariant: a design uses only the public [`Model`] trait, and knows nothing of how it is searched.

mod pg18;

use std::sync::Arc;

use heapsim_engine::Model;
pub use pg18::Pg18;

/// Every design that ships with heapsim. The first is the default.
pub fn all() -> Vec<Arc<dyn Model>> {
    vec![Arc::new(Pg18)]
}

/// The design with this name.
pub fn find(name: &str) -> Option<Arc<dyn Model>> {
    all().into_iter().find(|model| model.name() == name)
}
