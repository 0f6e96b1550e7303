//! Printing expressions.

use crate::SubLink;
use std::fmt::{self, Display, Formatter};

use super::{Ident, clause, commas, quoted, when};
use crate::{BinaryOp, Call, CompareOp, Expr, IsTest, Literal, UnaryOp, is_known_function};

/// How tightly a construct holds together, loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Binding {
    Or,
    And,
    Not,
    /// Comparisons, `IS`, `BETWEEN`, `IN` and `LIKE`. PostgreSQL ranks these among themselves, but few
    /// readers remember how, so one inside another always gets parentheses.
    Predicate,
    /// Every operator that the grammar does not single out.
    Operator,
    Sum,
    Product,
    Power,
    Sign,
    Primary,
}

impl CompareOp {
    /// The operator as written.
    pub fn sql(self) -> &'static str {
        match self {
            Self::Eq => "=",
            Self::Ne => "<>",
            Self::Lt => "<",
            Self::Le => "<=",
            Self::Gt => ">",
            Self::Ge => ">=",
        }
    }
}

impl BinaryOp {
    /// The operator as written.
    pub fn sql(self) -> &'static str {
        self.syntax().0
    }

    fn syntax(self) -> (&'static str, Binding) {
        match self {
            Self::Or => ("OR", Binding::Or),
            Self::And => ("AND", Binding::And),
            Self::Compare(op) => (op.sql(), Binding::Predicate),
            Self::DistinctFrom => ("IS DISTINCT FROM", Binding::Predicate),
            Self::NotDistinctFrom => ("IS NOT DISTINCT FROM", Binding::Predicate),
            Self::Like => ("LIKE", Binding::Predicate),
            Self::NotLike => ("NOT LIKE", Binding::Predicate),
            Self::Add => ("+", Binding::Sum),
            Self::Subtract => ("-", Binding::Sum),
            Self::Multiply => ("*", Binding::Product),
            Self::Divide => ("/", Binding::Product),
            Self::Modulo => ("%", Binding::Product),
            Self::BitAnd => ("&", Binding::Operator),
            Self::BitOr => ("|", Binding::Operator),
            Self::BitXor => ("#", Binding::Operator),
            Self::ShiftLeft => ("<<", Binding::Operator),
            Self::ShiftRight => (">>", Binding::Operator),
            Self::Concat => ("||", Binding::Operator),
            Self::JsonField => ("->", Binding::Operator),
            Self::JsonFieldText => ("->>", Binding::Operator),
            Self::Contains => ("@>", Binding::Operator),
            Self::ContainedBy => ("<@", Binding::Operator),
            Self::Overlaps => ("&&", Binding::Operator),
            Self::Power => ("^", Binding::Power),
            Self::JsonPath => ("#>", Binding::Operator),
            Self::JsonPathText => ("#>>", Binding::Operator),
            Self::JsonWithoutPath => ("#-", Binding::Operator),
            Self::JsonHasKey => ("?", Binding::Operator),
        }
    }
}

fn binding(expr: &Expr) -> Binding {
    match expr {
        Expr::Literal(Literal::Int(value)) if *value < 0 => Binding::Sign,
        Expr::Literal(Literal::Decimal(digits)) if digits.starts_with('-') => Binding::Sign,
        Expr::Unary(UnaryOp::Minus, _) => Binding::Sign,
        Expr::Unary(UnaryOp::BitNot, _) => Binding::Operator,
        Expr::Unary(UnaryOp::Not, _) => Binding::Not,
        Expr::Binary(op, ..) => op.syntax().1,
        Expr::Is { .. } | Expr::Between { .. } | Expr::In { .. } | Expr::Any { .. } => Binding::Predicate,
        _ => Binding::Primary,
    }
}

fn parenthesized(expr: &Expr, needed: bool) -> impl Display {
    fmt::from_fn(move |f| if needed { write!(f, "({expr})") } else { expr.fmt(f) })
}

/// `expr` as an operand of something that binds as `parent` does.
fn inside(expr: &Expr, parent: Binding) -> impl Display {
    parenthesized(expr, binding(expr) <= parent)
}

fn write_binary(f: &mut Formatter<'_>, op: BinaryOp, left: &Expr, right: &Expr) -> fmt::Result {
    let (symbol, level) = op.syntax();
    // `a & b + 1` is `a & (b + 1)`, which is worth spelling out.
    let operands = if level == Binding::Operator { Binding::Product } else { level };
    let continues_chain = match level {
        Binding::Predicate => false,
        Binding::Operator => matches!(left, Expr::Binary(inner, ..) if *inner == op),
        _ => binding(left) == level,
    };
    let left = parenthesized(left, !continues_chain && binding(left) <= operands);
    write!(f, "{left} {symbol} {}", inside(right, operands))
}

fn write_unary(f: &mut Formatter<'_>, op: UnaryOp, operand: &Expr) -> fmt::Result {
    match op {
        UnaryOp::Not => write!(f, "NOT {}", inside(operand, Binding::Predicate)),
        UnaryOp::BitNot => write!(f, "~{}", inside(operand, Binding::Sign)),
        UnaryOp::Minus => {
            // A minus straight before a digit would become part of the number.
            let is_simple = matches!(operand, Expr::Column { .. } | Expr::Call(_));
            write!(f, "-{}", parenthesized(operand, !is_simple))
        }
    }
}

impl Display for Literal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Decimal(digits) => f.write_str(digits),
            Self::Text(text) => quoted(text).fmt(f),
        }
    }
}

impl Display for Call {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let (crate::CURRENT_OF, [Expr::Literal(Literal::Text(cursor))]) = (&*self.name, &self.args[..]) {
            return write!(f, "CURRENT OF {}", Ident(cursor));
        }
        // Some of these are keywords, which lose their meaning in quotes.
        if is_known_function(&self.name) { f.write_str(&self.name) } else { Ident(&self.name).fmt(f) }?;
        if ["localtimestamp", "current_date"].contains(&&*self.name) && self.args.is_empty() {
            return Ok(());
        }
        write!(f, "({}{}{}", when(self.distinct, "DISTINCT "), when(self.star, "*"), commas(&self.args))?;
        clause(f, " ORDER BY ", (!self.order.is_empty()).then(|| commas(&self.order)))?;
        f.write_str(")")?;
        if let Some(filter) = &self.filter {
            write!(f, " FILTER (WHERE {filter})")?;
        }
        f.write_str(when(self.over, " OVER ()"))
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let tested = |operand| inside(operand, Binding::Predicate);
        match self {
            Self::Literal(literal) => literal.fmt(f),
            Self::Column { table: None, name } if crate::is_parameter(name) => f.write_str(name),
            Self::Column { table: None, name } => Ident(name).fmt(f),
            Self::Column { table: Some(table), name } => write!(f, "{}.{}", Ident(table), Ident(name)),
            Self::Unary(op, operand) => write_unary(f, *op, operand),
            Self::Binary(op, left, right) => write_binary(f, *op, left, right),
            Self::Is { operand, negated, test } => {
                let test = match test {
                    IsTest::Null => "NULL",
                    IsTest::True => "TRUE",
                    IsTest::False => "FALSE",
                };
                write!(f, "{} IS {}{test}", tested(operand), when(*negated, "NOT "))
            }
            Self::Between { operand, negated, low, high } => {
                let not = when(*negated, "NOT ");
                write!(f, "{} {not}BETWEEN {} AND {}", tested(operand), tested(low), tested(high))
            }
            Self::In { operand, negated, list } => {
                write!(f, "{} {}IN ({})", tested(operand), when(*negated, "NOT "), commas(list))
            }
            Self::Any { operand, op, array } => write!(f, "{} {} ANY ({array})", tested(operand), op.sql()),
            Self::Cast(operand, ty) => write!(f, "{}::{ty}", inside(operand, Binding::Sign)),
            Self::Subscript(container, index) => {
                write!(
                    f,
                    "{}[{index}]",
                    parenthesized(container, !matches!(**container, Self::Column { .. }))
                )
            }
            Self::Array(elements) => write!(f, "ARRAY[{}]", commas(elements)),
            Self::Case { operand, arms, otherwise } => {
                f.write_str("CASE")?;
                clause(f, " ", operand.as_ref())?;
                for (condition, result) in arms {
                    write!(f, " WHEN {condition} THEN {result}")?;
                }
                clause(f, " ELSE ", otherwise.as_ref())?;
                f.write_str(" END")
            }
            Self::Call(call) => call.fmt(f),
            Self::Subquery(SubLink::Value, query) => write!(f, "({query})"),
            Self::Subquery(SubLink::Exists, query) => write!(f, "EXISTS ({query})"),
            Self::Subquery(SubLink::Array, query) => write!(f, "ARRAY({query})"),
            Self::Subquery(SubLink::List, query) => query.fmt(f),
            Self::Row(fields) => write!(f, "ROW({})", commas(fields)),
            Self::Default => f.write_str("DEFAULT"),
        }
    }
}
