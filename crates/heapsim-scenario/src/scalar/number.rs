//! Floating-point arithmetic, and rounding.

use super::Builtin;
use crate::{BinaryOp, Numeric, SqlError, SqlResult, Type, Value};

/// `base ^ exponent`. A C library's `pow` is exact only where the result is a whole number that a float holds.
fn power(base: f64, exponent: f64) -> SqlResult<f64> {
    let whole = |number: f64| Some(number as i128).filter(|it| *it as f64 == number);
    let exact = whole(base).zip(whole(exponent)).and_then(|(base, it)| base.checked_pow(it.try_into().ok()?));
    let result = exact.filter(|it| *it as f64 as i128 == *it);
    result.map(|it| it as f64).ok_or_else(|| SqlError::unsupported("a power that is not a whole number"))
}

/// An operator on two floats, giving `ty`.
pub(super) fn binary(op: BinaryOp, ty: Type, left: f64, right: f64) -> SqlResult<Value> {
    let result = match op {
        BinaryOp::Add => left + right,
        BinaryOp::Subtract => left - right,
        BinaryOp::Multiply => left * right,
        BinaryOp::Divide if right == 0.0 && !left.is_nan() => return Err(SqlError::new("division by zero")),
        BinaryOp::Divide => left / right,
        _ => power(left, right)?,
    };
    ty.float_result(result, &[left, right])
}

/// `number` cut towards zero at so many decimal places.
fn truncated(number: &Numeric, places: i64) -> SqlResult<Numeric> {
    let rounded = number.round(places)?;
    if rounded.abs().compare(&number.abs()).is_le() {
        return Ok(rounded);
    }
    let unit = Numeric::parse(&format!("1e{}", -places))?;
    rounded.add(&if number.compare(&0_i64.into()).is_lt() { unit } else { unit.negated() })
}

fn of_numeric(builtin: Builtin, number: &Numeric, places: i64) -> SqlResult<Numeric> {
    let cut = truncated(number, places)?;
    match (builtin, number.compare(&cut) as i64) {
        (Builtin::Sign, _) => Ok((number.compare(&0_i64.into()) as i64).into()),
        (Builtin::Ceil, step @ 1) | (Builtin::Floor, step @ -1) => cut.add(&step.into()),
        _ => Ok(cut),
    }
}

pub(super) fn apply(builtin: Builtin, ty: Type, values: &[Value]) -> SqlResult<Value> {
    let number = match values {
        [Value::Numeric(number), places @ ..] => {
            return Ok(
                of_numeric(builtin, number, places.first().and_then(Value::as_int).unwrap_or(0))?.into()
            );
        }
        [Value::Float(base), Value::Float(exponent)] => {
            return binary(BinaryOp::Power, ty, base.get(), exponent.get());
        }
        [Value::Float(number)] => number.get(),
        _ => return Ok(Value::Null),
    };
    Ok(Value::from(match builtin {
        Builtin::Abs => number.abs(),
        Builtin::Ceil => number.ceil(),
        Builtin::Floor => number.floor(),
        Builtin::Round => number.round_ties_even(),
        Builtin::Sign => f64::from(i8::from(number > 0.0) - i8::from(number < 0.0)),
        Builtin::Sqrt if number < 0.0 => {
            return Err(SqlError::new("cannot take square root of a negative number"));
        }
        Builtin::Sqrt => number.sqrt(),
        _ => number.trunc(),
    }))
}
