//! The names and tokens by which an expression is known.

use crate::{Expr, Literal, SqlError, UnaryOp};

/// The heading of a result column that has no better one.
pub(super) const NO_HEADING: &str = "?column?";

impl Expr {
    /// The heading that PostgreSQL gives it in a result, and from which it makes up index names.
    pub fn heading(&self) -> Option<&str> {
        self.own_name().or(match self {
            Self::Cast(_, ty) => Some(ty.catalog_name()),
            Self::Case { .. } => Some("case"),
            Self::Subscript(container, _) => container.heading(),
            _ => None,
        })
    }

    /// A heading that is good enough to show through a cast or a `CASE`.
    fn own_name(&self) -> Option<&str> {
        match self {
            Self::Column { name, .. } => Some(name),
            Self::Call(call) => Some(&call.name),
            Self::Array(_) => Some("array"),
            Self::Cast(inner, _) | Self::Subscript(inner, _) | Self::Case { otherwise: Some(inner), .. } => {
                inner.own_name()
            }
            _ => None,
        }
    }

    /// Points `error` at the expression's first token.
    #[cold]
    pub(super) fn blame(&self, error: SqlError) -> SqlError {
        match self {
            Self::Literal(Literal::Text(text)) => error.near(text),
            Self::Literal(literal) => error.near(literal.to_string()),
            Self::Column { table, name } => error.near(table.as_ref().unwrap_or(name)),
            Self::Unary(UnaryOp::Not, _) => error.near("NOT"),
            Self::Unary(UnaryOp::Minus, _) => error.near("-"),
            Self::Unary(UnaryOp::BitNot, _) => error.near("~"),
            Self::Binary(_, first, _) | Self::Cast(first, _) | Self::Subscript(first, _) => {
                first.blame(error)
            }
            Self::Is { operand, .. }
            | Self::Between { operand, .. }
            | Self::In { operand, .. }
            | Self::Any { operand, .. } => operand.blame(error),
            Self::Array(_) => error.near("ARRAY"),
            Self::Case { .. } => error.near("CASE"),
            Self::Call(call) => error.near(&call.name),
            Self::Default => error.near("DEFAULT"),
        }
    }
}
