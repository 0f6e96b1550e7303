//! The names and tokens by which an expression is known.

use crate::{Expr, Literal, Position, SqlError, UnaryOp};
use crate::{SelectItem, SubLink};

/// The heading of a result column that has no better one.
pub const NO_HEADING: &str = "?column?";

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
            Self::Column { name, .. } => Some(name.as_str()).filter(|it| !crate::is_parameter(it)),
            Self::Subquery(SubLink::Exists, _) => Some("exists"),
            Self::Subquery(SubLink::Array, _) => Some("array"),
            Self::Row(_) => Some("row"),
            Self::Subquery(_, query) => match query.items.first()? {
                SelectItem::Expr(expr, alias) => alias.as_deref().or_else(|| expr.heading()),
                SelectItem::Star(_) => None,
            },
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
        error.at(self.position())
    }

    fn position(&self) -> Position {
        match self {
            Self::Literal(Literal::Text(text)) => Position::String(text.clone()),
            Self::Literal(literal) => Position::Token(literal.to_string()),
            Self::Column { table, name } => Position::reference(table.as_deref(), name),
            Self::Unary(UnaryOp::Not, _) => Position::Token("NOT".into()),
            Self::Unary(UnaryOp::Minus, _) => Position::Token("-".into()),
            Self::Unary(UnaryOp::BitNot, _) => Position::Token("~".into()),
            Self::Binary(_, first, _) | Self::Cast(first, _) | Self::Subscript(first, _) => first.position(),
            Self::Is { operand, .. }
            | Self::Between { operand, .. }
            | Self::In { operand, .. }
            | Self::Any { operand, .. } => operand.position(),
            Self::Array(_) => Position::Token("ARRAY".into()),
            Self::Case { .. } => Position::Token("CASE".into()),
            Self::Call(call) => Position::Function(call.name.clone()),
            Self::Default => Position::Token("DEFAULT".into()),
            Self::Subquery(..) | Self::Row(_) => Position::Token("(".into()),
        }
    }
}
