//! `int4range`. A value is held as bytes that sort as ranges do: none if it is empty, and otherwise its two bounds.

use super::input::parse_int;
use crate::{SqlError, SqlResult, Type, Value};

const INT4RANGE_OID: u32 = 3904;
const RANGE_EMPTY: u8 = 0x01;
const RANGE_LB_INC: u8 = 0x02;
const RANGE_LB_INF: u8 = 0x08;
const RANGE_UB_INF: u8 = 0x10;

/// The least member, and one more than the greatest. An infinite bound is absent.
type Bounds = [Option<i32>; 2];

fn value_of(bounds: Option<Bounds>) -> Value {
    let widened =
        |[lower, upper]: Bounds| [lower.map_or(i64::MIN, i64::from), upper.map_or(i64::MAX, i64::from)];
    Value::Bytes(bounds.into_iter().flat_map(widened).flat_map(|it| (it ^ i64::MIN).to_be_bytes()).collect())
}

fn bounds_of(bytes: &[u8]) -> Option<Bounds> {
    let [lower, upper] = bytes.as_chunks().0 else { return None };
    Some([lower, upper].map(|it| i32::try_from(i64::from_be_bytes(*it) ^ i64::MIN).ok()))
}

pub(super) fn parse(text: &str) -> SqlResult<Value> {
    let inner = text.trim();
    if inner.eq_ignore_ascii_case("empty") {
        return Ok(value_of(None));
    }
    let Some((lower, upper)) =
        inner.strip_prefix(['[', '(']).and_then(|it| it.strip_suffix([']', ')'])?.split_once(','))
    else {
        return Err(SqlError::new(format!("malformed range literal: \"{text}\"")));
    };
    let bound =
        |text: &str| (!text.is_empty()).then(|| parse_int(Type::Int4, text.trim_matches('"'))).transpose();
    let (lower, upper) = (bound(lower)?, bound(upper)?);
    if lower.zip(upper).is_some_and(|(lower, upper)| lower > upper) {
        return Err(SqlError::new("range lower bound must be less than or equal to range upper bound"));
    }
    let lower = lower.map(|it| it + i64::from(inner.starts_with('(')));
    let upper = upper.map(|it| it + i64::from(inner.ends_with(']')));
    if lower.zip(upper).is_some_and(|(lower, upper)| lower >= upper) {
        return Ok(value_of(None));
    }
    let narrow = |it: Option<i64>| {
        it.map(i32::try_from).transpose().map_err(|_| SqlError::new("integer out of range"))
    };
    Ok(value_of(Some([narrow(lower)?, narrow(upper)?])))
}

pub(super) fn format(bytes: &[u8]) -> String {
    let Some([lower, upper]) = bounds_of(bytes) else { return "empty".into() };
    format!(
        "{},{})",
        lower.map_or("(".into(), |it| format!("[{it}")),
        upper.map_or(String::new(), |it| it.to_string())
    )
}

pub(super) fn encode(bytes: &[u8], out: &mut Vec<u8>) {
    let bounds = bounds_of(bytes);
    out.extend(INT4RANGE_OID.to_le_bytes());
    out.extend(bounds.into_iter().flatten().flatten().flat_map(i32::to_le_bytes));
    out.push(bounds.map_or(RANGE_EMPTY, |[lower, upper]| {
        lower.map_or(RANGE_LB_INF, |_| RANGE_LB_INC) | upper.map_or(RANGE_UB_INF, |_| 0)
    }));
}

pub(super) fn decode(stored: &[u8]) -> Option<Value> {
    let (flags, words) = stored.split_last()?;
    let mut words = words.as_chunks().0.iter().skip(1).map(|it| i32::from_le_bytes(*it));
    let bounds = [RANGE_LB_INF, RANGE_UB_INF].map(|it| if flags & it == 0 { words.next() } else { None });
    Some(value_of((flags & RANGE_EMPTY == 0).then_some(bounds)))
}

#[test]
fn ranges_are_made_canonical_and_sort_by_their_bounds() {
    let ty = Type::Int4Range;
    let ranges = [
        ("(3,4)", "empty"),
        ("[,-2]", "(,-1)"),
        ("(-2,1)", "[-1,1)"),
        ("[-1,]", "[-1,)"),
        ("[0,1)", "[0,1)"),
    ];
    let values = ranges.map(|it| ty.parse(it.0).unwrap());
    assert_eq!(values.each_ref().map(|it| ty.format(it)), ranges.map(|it| it.1));
    for pair in values.windows(2) {
        let mut stored = Vec::new();
        ty.encode(&pair[0], &mut stored);
        assert_eq!(ty.decode(&stored), pair[0]);
        assert!(ty.compare_stored(&stored, &pair[1]).is_lt());
    }
}
