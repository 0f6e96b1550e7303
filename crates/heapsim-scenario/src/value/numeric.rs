//! `numeric`: exact decimals that remember how many places they show.

use std::cmp::Ordering;
use std::fmt::{self, Display, Formatter};

use num_bigint::{BigInt, Sign};

use super::input::{invalid_syntax, radix_prefix, split_sign, trim_space, without_separators};
use crate::{SqlError, SqlResult, Type};

/// Decimal digits in one stored digit, whose base is 10,000.
const GROUP: usize = 4;
const MAX_WHOLE_DIGITS: i64 = 131_072;
const MAX_SCALE: i64 = 16_383;
const MAX_QUOTIENT_SCALE: i64 = 1_000;
const QUOTIENT_DIGITS: i64 = 16;

const SHORT: u16 = 0x8000;
const SHORT_NEGATIVE: u16 = 0x2000;
const LONG_NEGATIVE: u16 = 0x4000;

/// A finite `numeric`. Equality and hashing tell `3` from `3.0`; [`Numeric::compare`] does not.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Numeric {
    /// The value times ten to the power of `scale`.
    units: BigInt,
    scale: u16,
}

fn power_of_ten(exponent: u32) -> BigInt {
    BigInt::from(10).pow(exponent)
}

/// The nearest whole quotient, with halves going away from zero.
fn rounded_quotient(dividend: &BigInt, divisor: &BigInt) -> BigInt {
    let doubled = dividend * 2 / divisor;
    &doubled - &doubled / 2
}

fn overflow() -> SqlError {
    SqlError::new("value overflows numeric format")
}

impl From<i128> for Numeric {
    fn from(value: i128) -> Self {
        Self { units: value.into(), scale: 0 }
    }
}

impl From<i64> for Numeric {
    fn from(value: i64) -> Self {
        i128::from(value).into()
    }
}

impl Numeric {
    /// `units` times ten to the power of `-scale`, if the format can hold it.
    fn new(units: BigInt, scale: i64) -> SqlResult<Self> {
        let is_zero = units.sign() == Sign::NoSign;
        // A decimal digit takes more than three bits, which spares most values the exact count.
        let limit = MAX_WHOLE_DIGITS + scale;
        let is_huge =
            !is_zero && units.bits() as i64 > 3 * limit && units.magnitude().to_string().len() as i64 > limit;
        if is_huge || scale > MAX_SCALE {
            return Err(overflow());
        }
        let units = if scale < 0 && !is_zero { units * power_of_ten(-scale as u32) } else { units };
        Ok(Self { units, scale: scale.max(0) as u16 })
    }

    /// Reads a number as `numeric_in` does. NaN and the infinities are not modelled.
    pub fn parse(text: &str) -> SqlResult<Self> {
        let (negative, body) = split_sign(trim_space(text));
        if ["nan", "inf", "infinity"].iter().any(|word| body.eq_ignore_ascii_case(word)) {
            return Err(SqlError::unsupported("numeric NaN or infinity"));
        }
        let (units, scale) =
            Self::parse_unsigned(body).ok_or_else(|| invalid_syntax(Type::Numeric(None), text))?;
        Self::new(if negative { -units } else { units }, scale)
    }

    fn parse_unsigned(body: &str) -> Option<(BigInt, i64)> {
        if let Some((radix, digits)) = radix_prefix(body) {
            return Some((BigInt::parse_bytes(without_separators(digits, radix)?.as_bytes(), radix)?, 0));
        }
        let (mantissa, exponent) = match body.split_once(['e', 'E']) {
            None => (body, 0),
            Some((mantissa, exponent)) => {
                let (negative, digits) = split_sign(exponent);
                let size = i64::from(without_separators(digits, 10)?.parse().unwrap_or(i32::MAX));
                (mantissa, if negative { -size } else { size })
            }
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let [whole, fraction] = [whole, fraction]
            .map(|part| if part.is_empty() { Some(part.into()) } else { without_separators(part, 10) });
        let (whole, fraction) = (whole?, fraction?);
        let units = BigInt::parse_bytes(format!("{whole}{fraction}").as_bytes(), 10)?;
        Some((units, fraction.len() as i64 - exponent))
    }

    /// The units at another scale, rounded if it is coarser.
    fn units_at(&self, scale: i64) -> BigInt {
        match scale - i64::from(self.scale) {
            0 => self.units.clone(),
            finer @ 1.. => &self.units * power_of_ten(finer as u32),
            coarser => rounded_quotient(&self.units, &power_of_ten(-coarser as u32)),
        }
    }

    /// Both values' units at the finer of their scales, and that scale.
    fn aligned(&self, other: &Self) -> (BigInt, BigInt, i64) {
        let scale = self.scale.max(other.scale).into();
        (self.units_at(scale), other.units_at(scale), scale)
    }

    /// Compares by value.
    pub fn compare(&self, other: &Self) -> Ordering {
        if self.scale == other.scale {
            return self.units.cmp(&other.units);
        }
        let (left, right, _) = self.aligned(other);
        left.cmp(&right)
    }

    /// The same value without trailing zeros after the point.
    pub(crate) fn trimmed(&self) -> Self {
        let mut trimmed = self.clone();
        while trimmed.scale > 0 && (&trimmed.units % 10u8).sign() == Sign::NoSign {
            trimmed.units /= 10u8;
            trimmed.scale -= 1;
        }
        trimmed
    }

    /// The nearest whole number, if it fits.
    pub(crate) fn to_int(&self) -> Option<i64> {
        self.units_at(0).try_into().ok()
    }

    pub(crate) fn has_fraction_digits(&self) -> bool {
        self.scale > 0
    }

    pub(crate) fn negated(&self) -> Self {
        Self { units: -&self.units, scale: self.scale }
    }

    pub(crate) fn abs(&self) -> Self {
        if self.units.sign() == Sign::Minus { self.negated() } else { self.clone() }
    }

    pub(crate) fn add(&self, other: &Self) -> SqlResult<Self> {
        let (left, right, scale) = self.aligned(other);
        Self::new(left + right, scale)
    }

    pub(crate) fn multiply(&self, other: &Self) -> SqlResult<Self> {
        let exact = Self { units: &self.units * &other.units, scale: self.scale + other.scale };
        exact.round(exact.scale.into())
    }

    /// Division, to at least sixteen significant digits by PostgreSQL's estimate of the quotient's size.
    pub(crate) fn divide(&self, divisor: &Self) -> SqlResult<Self> {
        let (left, right, finer_scale) = self.aligned(divisor.as_divisor()?);
        let [(left_weight, left_digits), (right_weight, right_digits)] =
            [self, divisor].map(Self::stored_digits);
        let weight = left_weight - right_weight - i64::from(left_digits.first() <= right_digits.first());
        let scale = (QUOTIENT_DIGITS - weight * GROUP as i64).max(finer_scale).min(MAX_QUOTIENT_SCALE);
        Self::new(rounded_quotient(&(left * power_of_ten(scale as u32)), &right), scale)
    }

    /// The quotient without its fraction.
    pub(crate) fn divide_whole(&self, divisor: &Self) -> SqlResult<Self> {
        let (left, right, _) = self.aligned(divisor.as_divisor()?);
        Self::new(left / right, 0)
    }

    pub(crate) fn remainder(&self, divisor: &Self) -> SqlResult<Self> {
        let (left, right, scale) = self.aligned(divisor.as_divisor()?);
        Self::new(left % right, scale)
    }

    fn as_divisor(&self) -> SqlResult<&Self> {
        if self.units.sign() == Sign::NoSign { Err(SqlError::new("division by zero")) } else { Ok(self) }
    }

    /// Rounds to `scale` places, which may be negative.
    pub(crate) fn round(&self, scale: i64) -> SqlResult<Self> {
        let scale = scale.clamp(-MAX_WHOLE_DIGITS - 1, MAX_SCALE);
        Self::new(self.units_at(scale), scale)
    }

    /// Applies the modifier of `numeric(precision, scale)`.
    pub(crate) fn constrained(&self, precision: u16, scale: i16) -> SqlResult<Self> {
        let units = self.units_at(scale.into());
        if units.magnitude() < power_of_ten(precision.into()).magnitude() {
            return Self::new(units, scale.into());
        }
        let bound = match i32::from(precision) - i32::from(scale) {
            0 => "1".to_owned(),
            digits => format!("10^{digits}"),
        };
        Err(SqlError::new("numeric field overflow").with_detail(format!(
            "A field with precision {precision}, scale {scale} must round to an absolute value less than {bound}."
        )))
    }

    /// The digits in base 10,000 without zeros at either end, after the power that the first stands for.
    fn stored_digits(&self) -> (i64, Vec<u16>) {
        let fraction_groups = usize::from(self.scale).div_ceil(GROUP);
        let decimal = self.units_at((fraction_groups * GROUP) as i64).magnitude().to_string();
        let group = |digits: &[u8]| digits.iter().fold(0, |sum, digit| sum * 10 + u16::from(digit - b'0'));
        let mut digits: Vec<u16> = decimal.as_bytes().rchunks(GROUP).rev().map(group).collect();
        let weight = digits.len() as i64 - fraction_groups as i64 - 1;
        while digits.pop_if(|digit| *digit == 0).is_some() {}
        (if digits.is_empty() { 0 } else { weight }, digits)
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let (weight, digits) = self.stored_digits();
        let negative = u16::from(self.units.sign() == Sign::Minus);
        if self.scale < 64 && (-64..64).contains(&weight) {
            let header = SHORT | (negative * SHORT_NEGATIVE) | (self.scale << 7) | (weight as u16 & 0x7F);
            out.extend(header.to_le_bytes());
        } else {
            out.extend(((negative * LONG_NEGATIVE) | self.scale).to_le_bytes());
            out.extend((weight as i16).to_le_bytes());
        }
        out.extend(digits.into_iter().flat_map(u16::to_le_bytes));
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let (words, []) = bytes.as_chunks() else { return None };
        let mut words = words.iter().map(|word| u16::from_le_bytes(*word));
        let header = words.next()?;
        let (negative, scale, weight) = match header & (SHORT | LONG_NEGATIVE) {
            // The weight is the low seven bits, signed.
            SHORT => (header & SHORT_NEGATIVE != 0, (header >> 7) & 0x3F, (header << 9) as i16 >> 9),
            sign @ (0 | LONG_NEGATIVE) => (sign != 0, header & 0x3FFF, words.next()? as i16),
            _ => return None,
        };
        let stored_scale = (words.len() as i64 - 1 - i64::from(weight)) * GROUP as i64;
        let units =
            words.try_fold(BigInt::ZERO, |sum, digit| (digit < 10_000).then(|| sum * 10_000u16 + digit))?;
        let units = match i64::from(scale) - stored_scale {
            finer @ 0.. => units * power_of_ten(finer as u32),
            coarser => units / power_of_ten(-coarser as u32),
        };
        Some(Self { units: if negative { -units } else { units }, scale })
    }
}

impl Display for Numeric {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let scale = usize::from(self.scale);
        let digits = format!("{:0>width$}", self.units.magnitude().to_string(), width = scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        let sign = if self.units.sign() == Sign::Minus { "-" } else { "" };
        write!(f, "{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" })
    }
}
