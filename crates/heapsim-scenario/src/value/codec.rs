//! Values as PostgreSQL stores them on a little-endian, 64-bit machine.

use super::array;
use crate::{Json, Numeric, Type, Value};

/// The length of a full varlena header.
pub(crate) const VARLENA_HEADER: usize = 4;

/// Pads with zeros until what follows `origin` is a multiple of `alignment` long.
pub(super) fn pad(out: &mut Vec<u8>, origin: usize, alignment: usize) {
    out.resize(origin + (out.len() - origin).next_multiple_of(alignment), 0);
}

/// Appends what `body` writes, behind a full varlena header.
pub(super) fn varlena(out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend([0; VARLENA_HEADER]);
    body(out);
    let header = ((out.len() - start) as u32) << 2;
    out[start..][..VARLENA_HEADER].copy_from_slice(&header.to_le_bytes());
}

pub(super) fn word(bytes: &[u8], at: usize) -> Option<u32> {
    bytes.get(at..)?.first_chunk().copied().map(u32::from_le_bytes)
}

impl Type {
    /// Appends the stored form of a non-null value of this type, without any varlena header.
    #[inline]
    pub fn encode(self, value: &Value, out: &mut Vec<u8>) {
        match (self, value) {
            (Self::Int2, Value::Int(int)) => out.extend_from_slice(&(*int as i16).to_le_bytes()),
            (Self::Int8 | Self::Timestamp | Self::TimestampTz | Self::Xid8, Value::Int(int)) => {
                out.extend_from_slice(&int.to_le_bytes());
            }
            (_, Value::Int(int)) => out.extend_from_slice(&(*int as i32).to_le_bytes()),
            (_, Value::Text(text)) => out.extend_from_slice(text.as_bytes()),
            _ => self.encode_other(value, out),
        }
    }

    fn encode_other(self, value: &Value, out: &mut Vec<u8>) {
        match value {
            Value::Bool(value) => out.push(u8::from(*value)),
            Value::Bytes(bytes) if self == Self::Int4Range => super::range::encode(bytes, out),
            Value::Bytes(bytes) => out.extend_from_slice(bytes),
            Value::Float(number) if self == Self::Float4 => out.extend((number.get() as f32).to_le_bytes()),
            Value::Float(number) => out.extend(number.get().to_le_bytes()),
            Value::Tid(block, offset) => {
                out.extend(
                    [(block >> 16) as u16, *block as u16, *offset].into_iter().flat_map(u16::to_le_bytes),
                );
            }
            Value::Array(values) => array::encode(self.element().unwrap_or(Self::Int4), values, out),
            Value::Numeric(number) => number.encode(out),
            Value::Jsonb(json) => json.encode(out),
            // The conversion is exact, because coordinates are small whole numbers.
            Value::Point(x, y) => out.extend([*x, *y].into_iter().flat_map(|it| (it as f64).to_le_bytes())),
            Value::Null | Value::Int(_) | Value::Text(_) => {}
        }
    }

    /// The inverse of [`Type::encode`]. Bytes that are no value of this type give [`Value::Null`].
    #[inline]
    pub fn decode(self, bytes: &[u8]) -> Value {
        match self.decode_int(bytes) {
            Some(int) => Value::Int(int),
            None => self.decode_other(bytes).unwrap_or_default(),
        }
    }

    /// Decodes the types that are held as [`Value::Int`].
    #[inline]
    pub(super) fn decode_int(self, bytes: &[u8]) -> Option<i64> {
        Some(match self {
            Self::Int4 | Self::Date => i32::from_le_bytes(bytes.try_into().ok()?).into(),
            Self::Int2 => i16::from_le_bytes(bytes.try_into().ok()?).into(),
            Self::Int8 | Self::Timestamp | Self::TimestampTz => i64::from_le_bytes(bytes.try_into().ok()?),
            Self::Oid | Self::Xid | Self::Cid => u32::from_le_bytes(bytes.try_into().ok()?).into(),
            _ => return None,
        })
    }

    fn decode_other(self, bytes: &[u8]) -> Option<Value> {
        Some(match (self, bytes) {
            (Self::Text | Self::Varchar(_) | Self::Char(_), _) => Value::text(str::from_utf8(bytes).ok()?),
            (Self::Bool, [byte]) => Value::Bool(*byte != 0),
            (Self::Int4Range, _) => super::range::decode(bytes)?,
            (Self::Bytea | Self::Uuid, _) => Value::Bytes(bytes.into()),
            (Self::Float4, _) => f64::from(f32::from_le_bytes(bytes.try_into().ok()?)).into(),
            (Self::Float8, _) => f64::from_le_bytes(bytes.try_into().ok()?).into(),
            (Self::Tid, &[a, b, c, d, e, f]) => {
                Value::Tid(u32::from_le_bytes([c, d, a, b]), u16::from_le_bytes([e, f]))
            }
            (Self::Numeric(_), _) => Numeric::decode(bytes)?.into(),
            (Self::Jsonb, _) => Value::Jsonb(Json::decode(bytes)?.into()),
            _ => array::decode(self.element()?, bytes)?,
        })
    }
}
