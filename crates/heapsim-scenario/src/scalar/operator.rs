//! What the operators compute.

use super::text;
use crate::value::check_size;
use crate::{BinaryOp, Json, Numeric, SqlError, SqlResult, Type, UnaryOp, Value};

#[cold]
pub(crate) fn out_of_range(ty: Type) -> SqlError {
    SqlError::new(format!("{} out of range", ty.sql_name()))
}

/// The result of integer arithmetic, unless it overflowed `ty`.
#[inline]
pub(super) fn in_range(ty: Type, result: Option<i64>) -> SqlResult<i64> {
    result.filter(|result| ty.holds_int(*result)).ok_or_else(|| out_of_range(ty))
}

/// An operator on integers, giving `ty`.
#[inline]
pub(super) fn integer(op: BinaryOp, ty: Type, left: i64, right: i64) -> SqlResult<i64> {
    // Shifts do what C does on x86-64: the count wraps, and bits that leave the type are lost.
    let shift = || right as u32 % if ty == Type::Int8 { 64 } else { 32 };
    let result = match op {
        BinaryOp::Add => left.checked_add(right),
        BinaryOp::Subtract => left.checked_sub(right),
        BinaryOp::Multiply => left.checked_mul(right),
        BinaryOp::Divide | BinaryOp::Modulo if right == 0 => return Err(SqlError::new("division by zero")),
        BinaryOp::Divide => left.checked_div(right),
        BinaryOp::Modulo => Some(left.wrapping_rem(right)),
        BinaryOp::BitAnd => Some(left & right),
        BinaryOp::BitOr => Some(left | right),
        BinaryOp::BitXor => Some(left ^ right),
        BinaryOp::ShiftRight => Some(left >> shift()),
        BinaryOp::ShiftLeft => Some(match ty {
            Type::Int2 => ((left << shift()) as i16).into(),
            Type::Int4 => ((left << shift()) as i32).into(),
            _ => left << shift(),
        }),
        _ => None,
    };
    in_range(ty, result)
}

fn numeric(op: BinaryOp, left: &Numeric, right: &Numeric) -> SqlResult<Numeric> {
    match op {
        BinaryOp::Add => left.add(right),
        BinaryOp::Subtract => left.add(&right.negated()),
        BinaryOp::Multiply => left.multiply(right),
        BinaryOp::Divide => left.divide(right),
        _ => left.remainder(right),
    }
}

/// An operator on anything but two integers, giving `ty`.
#[inline(never)]
pub(super) fn binary(op: BinaryOp, ty: Type, left: &Value, right: &Value) -> SqlResult<Value> {
    Ok(match (op, left, right) {
        (BinaryOp::Concat, Value::Array(_), Value::Null) => left.clone(),
        (BinaryOp::Concat, Value::Null, Value::Array(_)) => right.clone(),
        (_, Value::Null, _) | (_, _, Value::Null) => Value::Null,
        (_, Value::Float(left), Value::Float(right)) => {
            super::number::binary(op, ty, left.get(), right.get())?
        }
        (BinaryOp::BitAnd | BinaryOp::BitOr | BinaryOp::BitXor, Value::Text(left), Value::Text(right)) => {
            bitwise(op, left, right)?
        }
        (BinaryOp::Subtract, Value::Jsonb(json), _) => json.without(right)?.into_value()?,
        (BinaryOp::JsonWithoutPath, Value::Jsonb(json), Value::Array(path)) => {
            json.without_path(path)?.into_value()?
        }
        (BinaryOp::JsonHasKey, Value::Jsonb(json), Value::Text(key)) => Value::Bool(json.has_key(key)),
        (_, Value::Jsonb(json), Value::Array(path)) => member(json.at_path(path), ty),
        (_, Value::Numeric(left), Value::Numeric(right)) => numeric(op, left, right)?.into(),
        (BinaryOp::Concat, Value::Text(left), Value::Text(right)) => text::concat(&[left, right])?,
        (BinaryOp::Concat, Value::Bytes(left), Value::Bytes(right)) => {
            Value::Bytes(concat(left, right)?.into())
        }
        (BinaryOp::Concat, Value::Array(left), Value::Array(right)) => {
            Value::Array(concat(left, right)?.into())
        }
        (BinaryOp::Concat, Value::Jsonb(left), Value::Jsonb(right)) => left.concat(right).into_value()?,
        (_, Value::Text(subject), Value::Text(pattern)) => {
            Value::Bool(text::like(subject, pattern)? == (op == BinaryOp::Like))
        }
        (BinaryOp::Overlaps, Value::Array(left), Value::Array(right)) => {
            Value::Bool(left.iter().any(|element| !element.is_null() && right.contains(element)))
        }
        (_, Value::Jsonb(json), Value::Text(key)) => member(json.field(key), ty),
        (_, Value::Jsonb(json), Value::Int(index)) => member(json.element(*index), ty),
        _ => Value::Null,
    })
}

/// An operator on two bit strings.
fn bitwise(op: BinaryOp, left: &str, right: &str) -> SqlResult<Value> {
    let (word, apply): (_, fn(u8, u8) -> u8) = match op {
        BinaryOp::BitAnd => ("AND", |a, b| a & b),
        BinaryOp::BitOr => ("OR", |a, b| a | b),
        _ => ("XOR", |a, b| a ^ b),
    };
    if left.len() != right.len() {
        return Err(SqlError::new(format!("cannot {word} bit strings of different sizes")));
    }
    let bits = left.bytes().zip(right.bytes()).map(|(a, b)| char::from(b'0' + (apply(a, b) & 1)));
    Ok(Value::text(bits.collect::<String>()))
}

pub(super) fn concat<T: Clone>(left: &[T], right: &[T]) -> SqlResult<Vec<T>> {
    check_size(size_of_val(left) + size_of_val(right))?;
    Ok([left, right].concat())
}

/// What a lookup in a document found, as `jsonb` or as text.
fn member(found: Option<&Json>, ty: Type) -> Value {
    match found {
        None => Value::Null,
        Some(json) if ty == Type::Jsonb => Value::Jsonb(json.clone().into()),
        Some(json) => json.to_text(),
    }
}

pub(super) fn unary(op: UnaryOp, ty: Type, value: &Value) -> SqlResult<Value> {
    Ok(match (op, value) {
        (UnaryOp::BitNot, Value::Int(int)) => Value::Int(!int),
        (_, Value::Int(int)) => Value::Int(in_range(ty, int.checked_neg())?),
        (_, Value::Numeric(number)) => number.negated().into(),
        (_, Value::Float(number)) => (-number.get()).into(),
        _ => Value::Null,
    })
}

/// `container @> part`
pub(super) fn contains(container: &Value, part: &Value) -> Option<bool> {
    match (container, part) {
        (Value::Array(have), Value::Array(wanted)) => {
            Some(wanted.iter().all(|it| !it.is_null() && have.contains(it)))
        }
        (Value::Jsonb(have), Value::Jsonb(wanted)) => Some(have.contains(wanted)),
        _ => None,
    }
}

pub(super) fn subscript(container: &Value, index: &Value) -> Value {
    match (container, index) {
        (Value::Array(values), Value::Int(index @ 1..)) => {
            values.get(*index as usize - 1).cloned().unwrap_or_default()
        }
        (Value::Point(x, _), Value::Int(0)) => Value::Int(*x),
        (Value::Point(_, y), Value::Int(1)) => Value::Int(*y),
        (Value::Jsonb(json), _) => {
            // Unlike `->`, a subscript is a key or a position according to what it meets.
            let step = Type::Text.format(index);
            let found = match **json {
                Json::Array(_) => step.trim_start().parse().ok().and_then(|index| json.element(index)),
                _ => json.field(&step),
            };
            member(found, Type::Jsonb)
        }
        _ => Value::Null,
    }
}
