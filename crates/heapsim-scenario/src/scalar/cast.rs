//! What casts compute. Binding decides which of them are allowed.

use super::operator::in_range;
use crate::value::timestamp::DAY;
use crate::{Json, Numeric, SqlError, SqlResult, Type, Value};

/// Converts a non-null value, and applies the modifier of `to`.
pub(super) fn convert(value: &Value, from: Type, to: Type, truncate: bool) -> SqlResult<Value> {
    let converted = match (value, to) {
        (Value::Int(int), Type::Int2 | Type::Int4 | Type::Int8) if from.is_integer() => {
            return in_range(to, Some(*int)).map(Value::Int);
        }
        _ if from.base() == to.base() => value.clone(),
        (Value::Text(_), _) if from.is_string() && to.is_string() => from.equality_key(value),
        (Value::Bool(truth), _) if to.is_string() => Value::text(truth.to_string()),
        _ if to.is_string() => Value::text(from.format(value)),
        (Value::Text(bits), _) if matches!(from, Type::Bit(_)) => {
            let word = u64::from_str_radix(bits, 2)
                .ok()
                .filter(|_| bits.len() <= 8 * usize::from(to.width().unwrap_or(0)));
            let word = word.ok_or_else(|| super::out_of_range(to))?;
            Value::Int(if to == Type::Int4 { (word as i32).into() } else { word.cast_signed() })
        }
        (Value::Text(text), _) => to.base().parse(text)?,
        (Value::Int(int), Type::Bit(length)) => {
            crate::value::check_size(length.unwrap_or(1) as usize)?;
            let bits =
                (0..length.unwrap_or(1)).rev().map(|at| if int >> at.min(63) & 1 == 1 { '1' } else { '0' });
            Value::text(bits.collect::<String>())
        }
        (Value::Int(micros), Type::Date) => Value::Int(micros.div_euclid(DAY)),
        (Value::Int(days), _) if from == Type::Date => {
            Value::Int(days.checked_mul(DAY).ok_or_else(|| SqlError::new("date out of range for timestamp"))?)
        }
        (Value::Int(int), Type::Float4 | Type::Float8) => to.float_result(*int as f64, &[])?,
        (Value::Numeric(number), Type::Float4 | Type::Float8) => to.parse(&number.to_string())?,
        (Value::Float(number), _) => from_float(number.get(), from, to)?,

        (Value::Bool(truth), _) => Value::Int((*truth).into()),
        (Value::Int(int), Type::Bool) => Value::Bool(*int != 0),
        (Value::Int(int), Type::Numeric(_)) => Numeric::from(*int).into(),
        (Value::Int(int), Type::Oid) if from == Type::Int8 && u32::try_from(*int).is_err() => {
            return Err(SqlError::new("OID out of range"));
        }
        // These keep the bits and change only how they are read.
        (Value::Int(int), Type::Oid | Type::Xid) => Value::Int((*int as u32).into()),
        (Value::Int(int), Type::Int4) => Value::Int((*int as i32).into()),

        (Value::Numeric(number), _) => Value::Int(in_range(to, number.to_int())?),
        (Value::Jsonb(json), _) => return from_json(json, to),
        (Value::Array(values), _) => {
            let (from, to) = (from.element().unwrap_or(from), to.element().unwrap_or(to));
            let element =
                |it: &Value| if it.is_null() { Ok(Value::Null) } else { convert(it, from, to, truncate) };
            Value::Array(values.iter().map(element).collect::<SqlResult<_>>()?)
        }
        _ => value.clone(),
    };
    to.constrain(converted, truncate)
}

fn from_float(number: f64, from: Type, to: Type) -> SqlResult<Value> {
    match to {
        Type::Float4 | Type::Float8 => to.float_result(number, &[number]),
        // Only the digits that the type is sure to hold are kept.
        Type::Numeric(_) => {
            let digits = if from == Type::Float4 { 5 } else { 14 };
            Ok(Numeric::parse(&format!("{number:.digits$e}"))?.trimmed().into())
        }
        _ => {
            let whole = (!number.is_nan()).then(|| i64::try_from(number.round_ties_even() as i128).ok());
            in_range(to, whole.flatten()).map(Value::Int)
        }
    }
}

fn from_json(json: &Json, to: Type) -> SqlResult<Value> {
    match json {
        Json::Null => Ok(Value::Null),
        Json::Bool(truth) if to == Type::Bool => Ok(Value::Bool(*truth)),
        Json::Number(number) if to != Type::Bool => {
            convert(&number.clone().into(), Type::Numeric(None), to, false)
        }
        _ => Err(SqlError::new(format!("cannot cast jsonb {} to type {}", json.kind().1, to.sql_name()))),
    }
}

/// What `to_jsonb` makes of a value.
pub(super) fn to_json(value: &Value, ty: Type) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Bool(truth) => Json::Bool(*truth),
        Value::Int(int) if ty.is_integer() => Json::Number((*int).into()),
        Value::Int(_) if ty.is_timestamp() => {
            let minutes = if ty == Type::TimestampTz { ":00" } else { "" };
            Json::String(ty.format(value).replacen(' ', "T", 1) + minutes)
        }
        Value::Numeric(number) => Json::Number((**number).clone()),
        Value::Float(_) if let Ok(number) = Numeric::parse(&ty.format(value)) => Json::Number(number),
        Value::Jsonb(json) => (**json).clone(),
        Value::Array(values) => {
            Json::Array(values.iter().map(|it| to_json(it, ty.element().unwrap_or(ty))).collect())
        }
        _ => Json::String(ty.format(value)),
    }
}
