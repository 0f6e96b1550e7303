//! `generate_series` in a select list.

use super::heading::NO_HEADING;
use super::signature::is_aggregate;
use crate::{Call, Expr, FunctionRef, Select, SelectItem, Source};

pub(super) const SERIES: &str = "generate_series";

/// Moves each call of `generate_series` out of `expr` into `found`, leaving a reference to its column.
/// Gives `None` on meeting something that would see other rows after the move.
fn extract(expr: &mut Expr, found: &mut Vec<Vec<Expr>>) -> Option<()> {
    match expr {
        Expr::Call(call) if call.over || is_aggregate(&call.name) => None,
        Expr::Call(call) if call.name == SERIES => {
            let Call { args, star: false, distinct: false, filter: None, .. } = &mut **call else {
                return None;
            };
            found.push(std::mem::take(args));
            *expr = Expr::column(SERIES);
            Some(())
        }
        // PostgreSQL refuses a set inside a conditional, and so does binding if the call stays there.
        Expr::Call(call) if call.name == "coalesce" => Some(()),
        Expr::Case { .. } | Expr::Literal(_) | Expr::Default => Some(()),
        Expr::Column { .. } | Expr::Subquery(..) | Expr::Row(_) => None,
        Expr::Call(call) => call.args.iter_mut().try_for_each(|arg| extract(arg, found)),
        Expr::Array(elements) => elements.iter_mut().try_for_each(|element| extract(element, found)),
        Expr::Unary(_, operand) | Expr::Cast(operand, _) | Expr::Is { operand, .. } => {
            extract(operand, found)
        }
        Expr::Between { operand, .. } | Expr::In { operand, .. } | Expr::Any { operand, .. } => {
            extract(operand, found)
        }
        Expr::Binary(_, left, right) | Expr::Subscript(left, right) => {
            extract(left, found).and_then(|()| extract(right, found))
        }
    }
}

impl Select {
    /// The same query with `generate_series` moved into `FROM`, if it has no `FROM` and calls that
    /// function exactly once in its select list.
    pub fn with_series_in_from(&self) -> Option<Self> {
        if self.from.is_some() || !self.with.is_empty() || self.having.is_some() || !self.group_by.is_empty()
        {
            return None;
        }
        let mut select = self.clone();
        let mut found = Vec::new();
        for item in &mut select.items {
            let SelectItem::Expr(expr, alias) = item else { return None };
            alias.get_or_insert_with(|| expr.heading().unwrap_or(NO_HEADING).to_owned());
            extract(expr, &mut found)?;
        }
        let [args] = found.try_into().ok()?;
        select.from = Some(Source::Functions(vec![FunctionRef {
            name: SERIES.to_owned(),
            args,
            ..FunctionRef::default()
        }]));
        Some(select)
    }
}
