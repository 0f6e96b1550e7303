//! Resolving names and types, by PostgreSQL's rules and with its messages.
//!
//! What PostgreSQL accepts but heapsim does not model is [`SqlError::unsupported`]. An ordinary error
//! is raised only where PostgreSQL is known to raise it too.

mod call;
mod coerce;
mod column;
mod expr;
mod heading;
mod nested;
mod operator;
mod select;
mod series;
pub(crate) mod signature;

pub use heading::NO_HEADING;
pub use select::BoundSelect;
pub use signature::{SYSTEM_VIEWS, is_aggregate, is_known_function, is_set_function};

use self::coerce::{Coercion, Operand};
use crate::{Aggregate, Expr, Scalar, Scope, SqlError, SqlResult, Type};

/// The clause of a column's default, for which PostgreSQL has messages of its own.
const DEFAULT_CLAUSE: &str = "DEFAULT expressions";

/// Until a select's grouping is known, `row_number()` stands as a column at this position, and the
/// aggregates as the columns after it.
const ROW_NUMBER: usize = usize::MAX / 2;
const FIRST_AGGREGATE: usize = ROW_NUMBER + 1;

/// What may be called where an expression stands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Allow {
    Scalars,
    /// Only scalars, because this is an aggregate's argument.
    InsideAggregate,
    Aggregates,
    AggregatesAndWindows,
}

/// Binds the expressions of one statement. What it returns is not yet folded.
struct Binder<'a> {
    scope: Scope<'a>,
    /// The clause being bound, as messages name it.
    clause: &'static str,
    allow: Allow,
    aggregates: Vec<Aggregate>,
    numbered: bool,
}

impl<'a> Binder<'a> {
    fn new(scope: Scope<'a>, clause: &'static str) -> Self {
        Self { scope, clause, allow: Allow::Scalars, aggregates: Vec::new(), numbered: false }
    }

    fn enter(&mut self, clause: &'static str, allow: Allow) -> &mut Self {
        (self.clause, self.allow) = (clause, allow);
        self
    }

    /// Binds an expression whose context suggests no type.
    fn scalar(&mut self, expr: &Expr) -> SqlResult<Scalar> {
        self.operand(expr).map(Operand::or_text)
    }

    /// Binds the argument of `construct`, which takes a `ty`.
    fn argument(&mut self, expr: &Expr, ty: Type, construct: &str) -> SqlResult<Scalar> {
        self.operand(expr)?.coerce(ty, Coercion::Assignment, |found| {
            let (wanted, found) = (ty.sql_name(), found.sql_name());
            expr.blame(SqlError::new(format!(
                "argument of {construct} must be type {wanted}, not type {found}"
            )))
        })
    }
}

fn assignment_mismatch(column: &str, ty: Type, what: &str, found: Type) -> SqlError {
    let (wanted, found) = (ty.sql_name(), found.sql_name());
    SqlError::new(format!("column \"{column}\" is of type {wanted} but {what} is of type {found}"))
        .with_hint("You will need to rewrite or cast the expression.")
}

/// In each of these, `clause` is where the expression stands as PostgreSQL's messages name it, such as
/// `WHERE`, `index expressions` or `DEFAULT expressions`.
impl Scope<'_> {
    /// Binds an expression of any type. A bare string or `NULL` is taken as `text`.
    pub fn bind(&self, expr: &Expr, clause: &'static str) -> SqlResult<Scalar> {
        Binder::new(*self, clause).scalar(expr)?.folded()
    }

    /// Binds a boolean expression.
    pub fn bind_condition(&self, expr: &Expr, clause: &'static str) -> SqlResult<Scalar> {
        let construct = if clause == "index predicates" { "WHERE" } else { clause };
        Binder::new(*self, clause).argument(expr, Type::Bool, construct)?.folded().map(Scalar::factored)
    }

    /// Binds an expression that must convert to `ty` implicitly, as a function's argument must.
    pub fn bind_as(&self, expr: &Expr, ty: Type, clause: &'static str) -> SqlResult<Scalar> {
        let mismatch =
            |found: Type| SqlError::unsupported(format!("{} in place of {ty} in {clause}", found.sql_name()));
        Binder::new(*self, clause).operand(expr)?.coerce(ty, Coercion::Implicit, mismatch)?.folded()
    }

    /// Binds the value to be stored in `column`, whose type is `ty`.
    pub fn bind_assignment(
        &self,
        expr: &Expr,
        column: &str,
        ty: Type,
        clause: &'static str,
    ) -> SqlResult<Scalar> {
        let mismatch = |found| match clause {
            DEFAULT_CLAUSE => assignment_mismatch(column, ty, "default expression", found),
            _ => expr.blame(assignment_mismatch(column, ty, "expression", found)),
        };
        Binder::new(*self, clause).operand(expr)?.coerce(ty, Coercion::Assignment, mismatch)?.folded()
    }
}

impl Scalar {
    /// Converts it for storage in `column`, whose type is `ty`.
    pub fn assigned_to(self, column: &str, ty: Type) -> SqlResult<Self> {
        let mismatch = |found| assignment_mismatch(column, ty, "expression", found);
        Operand::Typed(self).coerce(ty, Coercion::Assignment, mismatch)?.folded()
    }
}
