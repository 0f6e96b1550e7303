//! Statements, values and expressions: what a scenario says, and what its SQL means.
//!
//! Syntax ([`Statement`], [`Expr`]) names things and prints as SQL. Binding resolves it against a
//! [`Scope`] into typed [`Scalar`]s, which evaluate over rows of [`Value`]s.
//!
//! Invariant: this crate knows nothing of pages or transactions, and never reads SQL text.

mod error;
mod expr;
mod reply;
mod scalar;
mod scenario;
mod statement;
mod value;

pub use error::*;
pub use expr::*;
pub use reply::*;
pub use scalar::*;
pub use scenario::*;
pub use statement::*;
pub use value::*;
