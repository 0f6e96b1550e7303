//! `real` and `double precision`. Only what IEEE 754 defines to the last bit is computed, so all machines agree.

use std::cmp::Ordering;

use super::input::{invalid_syntax, trim_space};
use crate::{SqlError, SqlResult, Type, Value};

/// A floating-point number, compared and hashed by its bits. A `real` is one that an `f32` can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Float(u64);

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Float(Float(if number.is_nan() { f64::NAN } else { number }.to_bits()))
    }
}

impl Float {
    /// The number.
    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }

    /// The btree order, in which NaN comes last and the two zeros are equal.
    pub(super) fn compare(self, other: Self) -> Ordering {
        let (left, right) = (self.get(), other.get());
        left.partial_cmp(&right).unwrap_or(left.is_nan().cmp(&right.is_nan()))
    }

    /// The shortest text that reads back as the same value of `ty`.
    pub(super) fn format(self, ty: Type) -> String {
        let number = self.get();
        if !number.is_finite() {
            return if number.is_nan() {
                "NaN"
            } else if number > 0.0 {
                "Infinity"
            } else {
                "-Infinity"
            }
            .into();
        }
        let (plain, scientific, most_digits) = match ty {
            Type::Float4 => ((number as f32).to_string(), format!("{:e}", number as f32), 6),
            _ => (number.to_string(), format!("{number:e}"), 15),
        };
        let (digits, exponent) = scientific.split_once('e').expect("it was printed with an exponent");
        match exponent.parse::<i32>().expect("an exponent is a number") {
            exponent if (-4..most_digits).contains(&exponent) => plain,
            exponent => format!("{digits}e{exponent:+03}"),
        }
    }
}

impl Type {
    /// Whether it is `real` or `double precision`.
    pub fn is_float(self) -> bool {
        matches!(self, Self::Float4 | Self::Float8)
    }

    /// `result` as a value of this floating-point type. It may be infinite only if one of its `inputs` is.
    pub(crate) fn float_result(self, result: f64, inputs: &[f64]) -> SqlResult<Value> {
        let result = if self == Self::Float4 { (result as f32).into() } else { result };
        if result.is_infinite() && inputs.iter().all(|it| it.is_finite()) {
            return Err(SqlError::new("value out of range: overflow"));
        }
        Ok(result.into())
    }
}

pub(super) fn parse(text: &str, ty: Type) -> SqlResult<Value> {
    let trimmed = trim_space(text);
    let number = if ty == Type::Float4 { trimmed.parse::<f32>().map(f64::from) } else { trimmed.parse() };
    let number = number.map_err(|_| invalid_syntax(ty, text))?;
    let mantissa = trimmed.split(['e', 'E']).next().unwrap_or_default();
    if (number.is_infinite() || number == 0.0) && mantissa.contains(|c| matches!(c, '1'..='9')) {
        return Err(SqlError::new(format!("\"{text}\" is out of range for type {}", ty.sql_name())));
    }
    Ok(number.into())
}

#[cfg(test)]
mod tests {
    use crate::Type;

    #[test]
    fn floats_print_as_postgresql_prints_them() {
        for (ty, given, shown) in [
            (Type::Float8, "1e14", "100000000000000"),
            (Type::Float8, "1e15", "1e+15"),
            (Type::Float8, "0.00001234", "1.234e-05"),
            (Type::Float8, " -inf ", "-Infinity"),
            (Type::Float4, "1234567", "1.234567e+06"),
            (Type::Float4, "0.1", "0.1"),
        ] {
            assert_eq!(ty.format(&ty.parse(given).unwrap()), shown);
        }
        assert!(Type::Float4.parse("1e39").is_err());
    }
}
