//! What the functions that are called by name compute.

use super::{cast, operator, text};
use crate::value::codec::VARLENA_HEADER;
use crate::{BinaryOp, Builtin, Json, Scalar, SqlError, SqlResult, Type, Value};

/// Applies `builtin` to the `values` of `args`, giving `ty`. A strict function is given no null.
pub(super) fn apply(builtin: Builtin, args: &[Scalar], ty: Type, values: &[Value]) -> SqlResult<Value> {
    use Builtin::*;
    use Value::{Array, Bool, Bytes, Int, Jsonb, Null, Numeric, Text};
    let present = || values.iter().filter(|value| !value.is_null());
    Ok(match (builtin, values) {
        (Repeat, [Text(text), Int(times)]) => text::repeat(text, *times)?,
        (Length | CharLength, [Text(text)]) if matches!(args[0].ty(), Type::Char(_)) => {
            Int(text::length(text.trim_end_matches(' ')))
        }
        (Length | CharLength, [Text(text)]) => Int(text::length(text)),
        (OctetLength, [Text(text)]) => Int(text.len() as i64),
        (Length | OctetLength, [Bytes(bytes)]) => Int(bytes.len() as i64),
        (Lower, [Text(text)]) => Value::text(text.to_ascii_lowercase()),
        (Upper, [Text(text)]) => Value::text(text.to_ascii_uppercase()),
        (Replace, [Text(text), Text(from), Text(to)]) => text::replace(text, from, to)?,
        (Substr | Substring, [whole, Int(start), length @ ..]) => {
            let range = text::substring_range(*start, length.first().and_then(Value::as_int))?;
            match whole {
                Bytes(bytes) => Bytes(text::slice_bytes(bytes, range).into()),
                _ => Value::text(text::slice(whole.as_text().unwrap_or(""), range)),
            }
        }
        (Left, [Text(text), Int(count)]) => {
            Value::text(text::slice(text, 0..if *count < 0 { text::length(text) + count } else { *count }))
        }
        (Right, [Text(text), Int(count)]) => Value::text(text::slice(
            text,
            if *count < 0 { -count } else { text::length(text) - count }..i64::MAX,
        )),
        (Lpad | Rpad, [Text(text), Int(width), fill @ ..]) => {
            text::pad(text, *width, fill.first().and_then(Value::as_text).unwrap_or(" "), builtin == Lpad)?
        }
        (Concat, _) => {
            let parts: Vec<_> = args.iter().zip(values).map(|(arg, value)| arg.ty().format(value)).collect();
            text::concat(&parts.iter().map(String::as_str).collect::<Vec<_>>())?
        }
        (Md5, [Text(text)]) => Value::text(format!("{:x}", md5::compute(text.as_bytes()))),
        (Md5, [Bytes(bytes)]) => Value::text(format!("{:x}", md5::compute(bytes))),
        (Chr, [Int(code)]) => text::chr(*code)?,
        (ToHex, [Int(int)]) if args[0].ty() == Type::Int4 => Value::text(format!("{:x}", *int as i32)),
        (ToHex, [Int(int)]) => Value::text(format!("{int:x}")),
        (PgSizePretty, [size]) => Value::text(text::size_pretty(whole_bytes(size)?)),

        (Abs, [Int(int)]) => Int(operator::in_range(ty, int.checked_abs())?),
        (Abs, [Numeric(number)]) => number.abs().into(),
        (Mod, [Int(left), Int(right)]) => Int(operator::integer(BinaryOp::Modulo, ty, *left, *right)?),
        (Mod, [Numeric(left), Numeric(right)]) => left.remainder(right)?.into(),
        (Div, [Numeric(left), Numeric(right)]) => left.divide_whole(right)?.into(),
        (Round, [Numeric(number), places @ ..]) => {
            number.round(places.first().and_then(Value::as_int).unwrap_or(0))?.into()
        }
        // Of equal values, the first wins.
        (Greatest, _) => present().min_by(|left, right| ty.compare(right, left)).cloned().unwrap_or_default(),
        (Least, _) => present().min_by(|left, right| ty.compare(left, right)).cloned().unwrap_or_default(),

        (Cardinality, [Array(elements)]) => Int(elements.len() as i64),
        (ArrayLength, [Array(elements), Int(1)]) if !elements.is_empty() => Int(elements.len() as i64),
        (ArrayAppend, [Array(elements), _]) => Array(operator::concat(elements, &values[1..])?.into()),
        (ArrayAppend, [Null, _]) => Array(values[1..].into()),

        (JsonbSet, [Jsonb(target), Array(path), Jsonb(new), create @ ..]) => {
            target.with_path_set(path, new, create != [Bool(false)])?.into_value()?
        }
        (JsonbBuildObject, _) => build_object(args, values)?,
        (PgColumnSize, [value]) => Int(computed_size(args[0].ty(), value) as i64),
        (ArrayLower, [Array(elements), Int(1)]) if !elements.is_empty() => Int(1),
        (ArrayPosition, [Array(all), wanted]) => {
            all.iter().position(|it| it == wanted).map_or(Null, |at| Int(at as i64 + 1))
        }
        (ArrayRemove, [Array(all), unwanted]) => {
            Array(all.iter().filter(|it| *it != unwanted).cloned().collect())
        }
        (JsonbInsert, [Jsonb(target), Array(path), Jsonb(new), after @ ..]) => {
            target.with_inserted(path, new, after == [Bool(true)])?.into_value()?
        }
        (JsonbBuildArray, _) => {
            Json::Array(args.iter().zip(values).map(|(arg, it)| cast::to_json(it, arg.ty())).collect())
                .into_value()?
        }
        (ToJsonb, [value]) => cast::to_json(value, args[0].ty()).into_value()?,
        (JsonbTypeof, [Jsonb(json)]) => Value::text(json.kind().1.replace("numeric", "number")),
        (JsonbArrayLength, [Jsonb(json)]) => match &**json {
            Json::Array(elements) => Int(elements.len() as i64),
            Json::Object(_) => return Err(SqlError::new("cannot get array length of a non-array")),
            _ => return Err(SqlError::new("cannot get array length of a scalar")),
        },
        (Abs | Ceil | Floor | Power | Round | Sign | Sqrt | Trunc, _) => {
            super::number::apply(builtin, ty, values)?
        }
        _ => super::strings::apply(builtin, args, values)?,
    })
}

fn whole_bytes(size: &Value) -> SqlResult<i64> {
    let bytes = match size {
        Value::Numeric(number) if !number.has_fraction_digits() => number.to_int(),
        _ => size.as_int(),
    };
    bytes.ok_or_else(|| SqlError::unsupported("pg_size_pretty of anything but a whole number of bytes"))
}

/// The size of a value that has never been in a tuple, and so has a full header and no compression.
fn computed_size(ty: Type, value: &Value) -> usize {
    if let Some(width) = ty.width() {
        return width.into();
    }
    let mut bytes = Vec::new();
    ty.encode(value, &mut bytes);
    VARLENA_HEADER + bytes.len()
}

fn build_object(args: &[Scalar], values: &[Value]) -> SqlResult<Value> {
    if !values.len().is_multiple_of(2) {
        return Err(SqlError::new("argument list must have even number of elements").with_hint(
            "The arguments of jsonb_build_object() must consist of alternating keys and values.",
        ));
    }
    let json = |position: usize| cast::to_json(&values[position], args[position].ty());
    let pair = |position: usize| match (&values[position], json(position)) {
        (Value::Null, _) => Err(SqlError::new(format!("argument {}: key must not be null", position + 1))),
        (Value::Array(_) | Value::Jsonb(_), _) => {
            Err(SqlError::new("key value must be scalar, not array, composite, or json"))
        }
        (_, Json::String(key)) => Ok((key, json(position + 1))),
        (_, key) => Ok((key.to_string(), json(position + 1))),
    };
    Json::object((0..values.len()).step_by(2).map(pair).collect::<SqlResult<_>>()?).into_value()
}
