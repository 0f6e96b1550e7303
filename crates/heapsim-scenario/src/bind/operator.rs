//! Choosing an operator for its operands' types.

use super::coerce::{Coercion, Operand, converts_implicitly};
use crate::value::array;
use crate::{
    BinaryOp, Builtin, CompareOp, Function, Position, Scalar, SqlError, SqlResult, Type, UnaryOp, Value,
};

const NUMERIC: Type = Type::Numeric(None);

/// A comparison, and the token that asked for it.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub(super) op: CompareOp,
    pub(super) token: &'static str,
}

impl Site {
    pub(super) fn of(op: CompareOp) -> Self {
        Self { op, token: op.sql() }
    }

    /// The type in whose order the operands are compared.
    fn order(self, left: &Operand<'_>, right: &Operand<'_>) -> SqlResult<Type> {
        let (first, second) = assumed_types(left, right).unwrap_or((Type::Text, Type::Text));
        comparison_type(self.op, first, second)
            .ok_or_else(|| no_operator(self.op.sql(), self.token, left, right))
    }
}

impl BinaryOp {
    /// The operator's name in `pg_operator`.
    pub(crate) fn catalog_name(self) -> &'static str {
        match self {
            Self::Like => "~~",
            Self::NotLike => "!~~",
            _ => self.sql(),
        }
    }
}

/// The types of both operands, where a bare literal is assumed to be of the other's type.
fn assumed_types(left: &Operand<'_>, right: &Operand<'_>) -> Option<(Type, Type)> {
    let (left, right) = (left.ty(), right.ty());
    Some((left.or(right)?, right.or(left)?))
}

/// The wider of two types of numbers.
fn wider(left: Type, right: Type) -> Option<Type> {
    if left.is_float() || right.is_float() {
        let are_numbers = [left, right].iter().all(|it| converts_implicitly(*it, Type::Float8));
        return are_numbers.then_some(if left == right { left } else { Type::Float8 });
    }
    let rank = |ty| [Type::Int2, Type::Int4, Type::Int8, NUMERIC].iter().position(|it| *it == ty);
    Some(if rank(left)? < rank(right)? { right } else { left })
}

fn comparison_type(op: CompareOp, left: Type, right: Type) -> Option<Type> {
    use Type::*;
    match (left, right) {
        (Int2 | Int4 | Int8 | Numeric(_), Int2 | Int4 | Int8 | Numeric(_)) => wider(left, right),
        (Float4 | Float8, _) | (_, Float4 | Float8) => wider(left, right),
        (Date, ty @ (Timestamp | TimestampTz)) | (ty @ (Timestamp | TimestampTz), Date) => Some(ty),
        (Regclass, Regclass | Oid | Int2 | Int4 | Int8) | (Oid | Int2 | Int4 | Int8, Regclass) => Some(Oid),
        (Char(_), Char(_) | Varchar(_)) | (Varchar(_), Char(_)) => Some(Char(None)),
        (Text | Varchar(_) | Char(_), Text | Varchar(_) | Char(_)) => Some(Text),
        (Timestamp, TimestampTz) | (TimestampTz, Timestamp) => Some(TimestampTz),
        (Oid, Int2 | Int4 | Int8) | (Int2 | Int4 | Int8, Oid) => Some(Oid),
        (Xid, Xid | Int2 | Int4) => matches!(op, CompareOp::Eq | CompareOp::Ne).then_some(Xid),
        (Cid, Cid) => (op == CompareOp::Eq).then_some(Cid),
        _ => (left == right && left.is_orderable()).then_some(left),
    }
}

/// Whether PostgreSQL may have an operator for these types that is not modelled.
fn may_exist(name: &str, left: Option<Type>, right: Option<Type>) -> bool {
    let either = |test: fn(Type) -> bool| left.is_some_and(test) || right.is_some_and(test);
    let has_literal = left.is_none() || right.is_none();
    (left.is_none() && right.is_none())
        || either(|ty| {
            matches!(
                ty,
                Type::Point | Type::Regclass | Type::Record | Type::Date | Type::Int4Range | Type::Bit(_)
            )
        })
        || match name {
            "+" => has_literal && either(Type::is_timestamp),
            "-" => either(|ty| ty.is_timestamp() || ty == Type::Jsonb) || left.is_none(),
            "~~" | "!~~" => either(|ty| ty == Type::Bytea),
            "||" => either(|ty| ty.element().is_some()),
            "@>" | "<@" => has_literal,
            "^" => true,
            "->" | "->>" | "<<" | ">>" => left.is_none(),
            _ => false,
        }
}

#[cold]
fn no_operator(name: &str, token: &str, left: &Operand<'_>, right: &Operand<'_>) -> SqlError {
    let signature = format!("{} {name} {}", left.type_name(), right.type_name());
    if may_exist(name, left.ty(), right.ty()) {
        return SqlError::unsupported(format!("operator {signature}"));
    }
    SqlError::new(format!("operator does not exist: {signature}"))
        .with_hint("No operator matches the given name and argument types. You might need to add explicit type casts.")
        .at(Position::Operator(token.into()))
}

/// Converts one side of a comparison in the order of `ty`, unless an operator takes it as it is.
fn compared_as(operand: Operand<'_>, ty: Type) -> SqlResult<Scalar> {
    match operand {
        Operand::Typed(scalar) if ty.is_integer() || (ty.is_timestamp() && scalar.ty() != Type::Date) => {
            Ok(scalar)
        }
        Operand::Typed(scalar @ Scalar::Const(Value::Int(0..), _)) if ty == Type::Xid => Ok(scalar),
        _ => operand.passed_as(ty),
    }
}

pub(super) fn compare(site: Site, left: Operand<'_>, right: Operand<'_>) -> SqlResult<Scalar> {
    let ty = site.order(&left, &right)?;
    Ok(Scalar::Compare {
        op: site.op,
        ty,
        left: Box::new(compared_as(left, ty)?),
        right: Box::new(compared_as(right, ty)?),
    })
}

pub(super) fn distinct(left: Operand<'_>, right: Operand<'_>, negated: bool) -> SqlResult<Scalar> {
    let test = match (left, right) {
        (other, Operand::Unknown(None)) | (Operand::Unknown(None), other) => {
            Scalar::IsNull { operand: Box::new(other.or_text()), negated: true }
        }
        (left, right) => {
            let ty = Site { op: CompareOp::Eq, token: "IS" }.order(&left, &right)?;
            let args = vec![compared_as(left, ty)?, compared_as(right, ty)?];
            Scalar::Call { function: Function::Distinct(ty), args, ty: Type::Bool }
        }
    };
    Ok(if negated { Scalar::Not(Box::new(test)) } else { test })
}

pub(super) fn null_if(left: Operand<'_>, right: Operand<'_>) -> SqlResult<Scalar> {
    let order = Site { op: CompareOp::Eq, token: "nullif" }.order(&left, &right)?;
    let args = vec![compared_as(left, order)?, compared_as(right, order)?];
    let ty = if order == Type::Text { order } else { args[0].ty() };
    Ok(Scalar::Call { function: Function::NullIf(order), args, ty })
}

/// Whether `operand` equals one of `items`, which all convert to `common`.
pub(super) fn one_of<'e>(
    site: Site,
    operand: Operand<'e>,
    common: Type,
    items: impl Iterator<Item = Operand<'e>>,
) -> SqlResult<Scalar> {
    let order = site.order(&operand, &Operand::Typed(Scalar::Const(Value::Null, common)))?;
    let items =
        items.map(|item| compared_as(Operand::Typed(item.convert(common, Coercion::Implicit)?), order));
    let args = [compared_as(operand, order)].into_iter().chain(items).collect::<SqlResult<_>>()?;
    Ok(Scalar::Call { function: Function::In(order), args, ty: Type::Bool })
}

pub(super) fn any(op: CompareOp, operand: Operand<'_>, array: Operand<'_>) -> SqlResult<Scalar> {
    let element = match array.ty() {
        Some(ty) => ty.element().ok_or_else(|| {
            SqlError::new("op ANY/ALL (array) requires array on right side")
                .at(Position::Operator(op.sql().into()))
        })?,
        None if operand.ty().is_some_and(Type::is_integer) && op == CompareOp::Eq => {
            return any_of_literal(operand, &array);
        }
        None => Site::of(op).order(&operand, &array)?,
    };
    let order = Site::of(op).order(&operand, &Operand::Typed(Scalar::Const(Value::Null, element)))?;
    let is_direct = order == element || (element == Type::Int4 && matches!(order, Type::Int8 | Type::Xid));
    let ty = element
        .array()
        .filter(|_| is_direct)
        .ok_or_else(|| SqlError::unsupported(format!("array of {order}")))?;
    let args = vec![compared_as(operand, order)?, array.passed_as(ty)?];
    Ok(Scalar::Call { function: Function::Any(op), args, ty: Type::Bool })
}

/// `operand op ANY (query)`. `rows` gives the query's one column, converted to a type, as an array.
pub(super) fn any_row(
    op: CompareOp,
    operand: Operand<'_>,
    column: Type,
    rows: impl FnOnce(Type) -> SqlResult<Scalar>,
) -> SqlResult<Scalar> {
    let order = Site::of(op).order(&operand, &Operand::Typed(Scalar::Const(Value::Null, column)))?;
    let args = vec![operand.passed_as(order)?, rows(order)?];
    Ok(Scalar::Call { function: Function::Any(op), args, ty: Type::Bool })
}

/// `integer = ANY ('{..}')`, for integers of any width.
fn any_of_literal(operand: Operand<'_>, array: &Operand<'_>) -> SqlResult<Scalar> {
    let operand = operand.or_text();
    let Operand::Unknown(Some(text)) = *array else { return Ok(Scalar::Const(Value::Null, Type::Bool)) };
    let ty = operand.ty();
    let items = array::parse(ty, text).map_err(|error| error.at(Position::String(text.into())))?;
    let args = [operand].into_iter().chain(items.into_iter().map(|item| Scalar::Const(item, ty))).collect();
    Ok(Scalar::Call { function: Function::In(ty), args, ty: Type::Bool })
}

pub(super) fn unary(op: UnaryOp, operand: Operand<'_>) -> SqlResult<Scalar> {
    let name = if op == UnaryOp::BitNot { "~" } else { "-" };
    match operand.ty() {
        Some(ty) if ty.is_integer() || ((ty == NUMERIC || ty.is_float()) && op == UnaryOp::Minus) => {
            Ok(Scalar::Call { function: Function::Unary(op), args: vec![operand.or_text()], ty })
        }
        Some(ty) => Err(SqlError::new(format!("operator does not exist: {name} {}", ty.sql_name()))
            .with_hint("No operator matches the given name and argument type. You might need to add an explicit type cast.")
            .at(Position::Operator(name.into()))),
        None => Err(SqlError::unsupported(format!("operator {name} unknown"))),
    }
}

/// The types that an operator takes on each side, and the type that it gives.
fn resolve(op: BinaryOp, left: &Operand<'_>, right: &Operand<'_>) -> Option<[Type; 3]> {
    use BinaryOp::*;
    use Type::{Bit, Bool, Bytea, Date, Float8, Int4, Jsonb, Text, TextArray};
    let takes = |operand: &Operand<'_>, wanted| operand.ty().is_none_or(|ty| converts_implicitly(ty, wanted));
    let is_text = |operand| takes(operand, Text);
    let assumed = assumed_types(left, right);
    let same = assumed.filter(|(left, right)| left == right).map(|(ty, _)| ty);
    let (is_json, is_date) = (left.ty() == Some(Jsonb), left.ty() == Some(Date));
    match op {
        Subtract if is_json => {
            [Text, Int4, TextArray].into_iter().find(|ty| takes(right, *ty)).map(|ty| [Jsonb, ty, Jsonb])
        }
        Subtract if same == Some(Date) => Some([Date, Date, Int4]),
        Add | Subtract if is_date => {
            (right.ty().is_some() && takes(right, Int4)).then_some([Date, Int4, Date])
        }
        BitAnd | BitOr | BitXor if same == Some(Bit(None)) => Some([Bit(None); 3]),
        Power => {
            (takes(left, Float8) && takes(right, Float8) && ![left.ty(), right.ty()].contains(&Some(NUMERIC)))
                .then_some([Float8; 3])
        }
        JsonPath | JsonPathText | JsonWithoutPath => (is_json && takes(right, TextArray)).then_some([
            Jsonb,
            TextArray,
            if op == JsonPathText { Text } else { Jsonb },
        ]),
        JsonHasKey => (is_json && is_text(right)).then_some([Jsonb, Text, Bool]),
        Add | Subtract | Multiply | Divide => {
            let (left, right) = assumed?;
            // Only these four have an operator for each mix of integer widths.
            wider(left, right).map(|ty| if ty.is_integer() { [left, right, ty] } else { [ty; 3] })
        }
        Modulo | BitAnd | BitOr | BitXor => {
            let (left, right) = assumed?;
            wider(left, right)
                .filter(|ty| (op == Modulo && !ty.is_float()) || ty.is_integer())
                .map(|ty| [ty; 3])
        }
        ShiftLeft | ShiftRight if left.ty().is_none() => None,
        ShiftLeft | ShiftRight => {
            assumed.filter(|(ty, _)| ty.is_integer() && takes(right, Int4)).map(|(ty, _)| [ty, Int4, ty])
        }
        Like | NotLike => {
            // The padding of a `char` takes part in the match.
            let subject = left.ty().filter(|ty| matches!(ty, Type::Char(_))).unwrap_or(Text);
            (is_text(left) && is_text(right)).then_some([subject, Text, Bool])
        }
        Concat => match same {
            Some(ty) if matches!(ty, Bytea | Jsonb) || ty.element().is_some() => Some([ty; 3]),
            _ => {
                let has_array = [left, right].iter().any(|it| it.ty().and_then(Type::element).is_some());
                (!has_array && (is_text(left) || is_text(right))).then_some([Text; 3])
            }
        },
        JsonField | JsonFieldText => {
            let key =
                [Text, Int4].into_iter().find(|ty| takes(right, *ty)).filter(|_| left.ty() == Some(Jsonb))?;
            Some([Jsonb, key, if op == JsonField { Jsonb } else { Text }])
        }
        Contains | ContainedBy | Overlaps => same
            .filter(|ty| ty.element().is_some() || (*ty == Jsonb && op != Overlaps))
            .map(|ty| [ty, ty, Bool]),
        And | Or | Compare(_) | DistinctFrom | NotDistinctFrom => None,
    }
}

/// Any operator that is neither logical nor a comparison.
#[inline(never)]
pub(super) fn binary(op: BinaryOp, left: Operand<'_>, right: Operand<'_>) -> SqlResult<Scalar> {
    let Some([first, second, ty]) = resolve(op, &left, &right) else {
        return element_concat(op, left, right);
    };
    let (left, right) = (left.passed_as(first)?, right.passed_as(second)?);
    Ok(match op {
        BinaryOp::Contains => Scalar::Contains(Box::new(left), Box::new(right)),
        BinaryOp::ContainedBy => Scalar::Contains(Box::new(right), Box::new(left)),
        _ => Scalar::Call { function: Function::Binary(op), args: vec![left, right], ty },
    })
}

/// `array || element` or `element || array`, the last chance for an operator to exist.
fn element_concat(op: BinaryOp, left: Operand<'_>, right: Operand<'_>) -> SqlResult<Scalar> {
    let fit = |array: &Operand<'_>, item: &Operand<'_>| {
        let (ty, element) = (array.ty()?, array.ty()?.element()?);
        // With another kind of string, the array would be converted to suit the item.
        let fits =
            item.ty()? == element || (element.is_integer() && converts_implicitly(item.ty()?, element));
        (op == BinaryOp::Concat && fits).then_some((ty, element))
    };
    if let Some((ty, element)) = fit(&left, &right) {
        let args = vec![left.or_text(), right.passed_as(element)?];
        return Ok(Scalar::Call { function: Function::Named(Builtin::ArrayAppend), args, ty });
    }
    if let Some((ty, element)) = fit(&right, &left) {
        let head = Scalar::Call { function: Function::Array, args: vec![left.passed_as(element)?], ty };
        return Ok(Scalar::Call { function: Function::Binary(op), args: vec![head, right.or_text()], ty });
    }
    let token = op.sql().split(' ').next().unwrap_or_default();
    Err(no_operator(op.catalog_name(), token, &left, &right))
}
