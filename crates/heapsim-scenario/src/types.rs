//! What PostgreSQL's catalog says about each type.

use std::fmt::{self, Display, Formatter};

use crate::{Storage, Type};

impl Type {
    /// The length of its values in bytes, or `None` if they are varlenas.
    pub fn width(self) -> Option<u8> {
        match self {
            Self::Bool => Some(1),
            Self::Int2 => Some(2),
            Self::Int4 | Self::Xid | Self::Cid | Self::Oid | Self::Regclass | Self::Void => Some(4),
            Self::Float4 | Self::Date => Some(4),
            Self::Tid => Some(6),
            Self::Int8 | Self::Timestamp | Self::TimestampTz | Self::Float8 | Self::Xid8 => Some(8),
            Self::Point | Self::Uuid => Some(16),
            Self::Text | Self::Varchar(_) | Self::Char(_) | Self::Numeric(_) | Self::Jsonb | Self::Bytea => {
                None
            }
            Self::Int4Array | Self::TextArray | Self::TidArray | Self::Bit(_) | Self::Record => None,
            Self::Int2Array | Self::Int8Array | Self::BoolArray | Self::ByteaArray | Self::Int4Range => None,
        }
    }

    /// The alignment of its values in bytes. A varlena with a one-byte header is exempt.
    pub fn align(self) -> u8 {
        match self {
            Self::Bool | Self::Uuid => 1,
            Self::Int2 | Self::Tid => 2,
            Self::Int8 | Self::Timestamp | Self::TimestampTz | Self::Point | Self::Float8 | Self::Xid8 => 8,
            _ => 4,
        }
    }

    /// How a column is stored unless it says otherwise.
    pub fn default_storage(self) -> Storage {
        match self {
            Self::Numeric(_) => Storage::Main,
            _ if self.width().is_some() => Storage::Plain,
            _ => Storage::Extended,
        }
    }

    /// Whether a table column of this type is modelled.
    pub fn is_storable(self) -> bool {
        use Type::*;
        let is_other_array = self.element().is_some_and(|it| !matches!(it, Int4 | Text));
        !is_other_array && !matches!(self, Xid | Xid8 | Cid | Regclass | Point | Void | Bit(_) | Record)
    }

    /// Whether it has a btree operator class, and so can be sorted.
    pub fn is_orderable(self) -> bool {
        !matches!(self, Self::Xid | Self::Cid | Self::Point | Self::Void | Self::Record)
    }

    /// Whether btree may deduplicate it, because equal values are interchangeable. An operator class cannot see
    /// a length, so `char(n)` goes with `bpchar`, whose equal values can differ in their trailing spaces.
    pub fn equal_image(self) -> bool {
        self.is_orderable()
            && self.element().is_none()
            && !self.is_float()
            && !matches!(self, Self::Numeric(_) | Self::Jsonb | Self::Char(_) | Self::Int4Range)
    }

    /// Whether psql aligns it to the right.
    pub fn is_numeric(self) -> bool {
        self.is_integer()
            || self.is_float()
            || matches!(self, Self::Numeric(_) | Self::Oid | Self::Xid | Self::Xid8 | Self::Cid)
    }

    /// Whether it is `smallint`, `integer` or `bigint`.
    pub fn is_integer(self) -> bool {
        matches!(self, Self::Int2 | Self::Int4 | Self::Int8)
    }

    /// Whether it is `text`, `varchar` or `char`.
    pub fn is_string(self) -> bool {
        matches!(self, Self::Text | Self::Varchar(_) | Self::Char(_))
    }

    /// Whether it is a timestamp, with or without time zone.
    pub fn is_timestamp(self) -> bool {
        matches!(self, Self::Timestamp | Self::TimestampTz)
    }

    /// The type without its modifier.
    #[must_use]
    pub fn base(self) -> Self {
        match self {
            Self::Varchar(_) => Self::Varchar(None),
            Self::Char(_) => Self::Char(None),
            Self::Numeric(_) => Self::Numeric(None),
            Self::Bit(_) => Self::Bit(None),
            _ => self,
        }
    }

    /// The type of an array's elements.
    pub fn element(self) -> Option<Self> {
        match self {
            Self::Int4Array => Some(Self::Int4),
            Self::TextArray => Some(Self::Text),
            Self::TidArray => Some(Self::Tid),
            Self::Int2Array => Some(Self::Int2),
            Self::Int8Array => Some(Self::Int8),
            Self::BoolArray => Some(Self::Bool),
            Self::ByteaArray => Some(Self::Bytea),
            _ => None,
        }
    }

    /// The type of arrays of this type, if it is modelled.
    pub fn array(self) -> Option<Self> {
        use Type::*;
        [Int4Array, TextArray, TidArray, Int2Array, Int8Array, BoolArray, ByteaArray]
            .into_iter()
            .find(|it| it.element() == Some(self))
    }

    /// Its name in error messages, which leave out the modifier.
    pub fn sql_name(self) -> &'static str {
        self.names().0
    }

    /// Its name in `pg_type`. As for a column heading, an array goes by the name of its elements.
    pub(crate) fn catalog_name(self) -> &'static str {
        self.names().1
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Bool => ("boolean", "bool"),
            Self::Int2 => ("smallint", "int2"),
            Self::Int4 => ("integer", "int4"),
            Self::Int8 => ("bigint", "int8"),
            Self::Text => ("text", "text"),
            Self::Varchar(_) => ("character varying", "varchar"),
            Self::Char(_) => ("character", "bpchar"),
            Self::Numeric(_) => ("numeric", "numeric"),
            Self::Timestamp => ("timestamp without time zone", "timestamp"),
            Self::TimestampTz => ("timestamp with time zone", "timestamptz"),
            Self::Int4Array => ("integer[]", "int4"),
            Self::TextArray => ("text[]", "text"),
            Self::TidArray => ("tid[]", "tid"),
            Self::Jsonb => ("jsonb", "jsonb"),
            Self::Bytea => ("bytea", "bytea"),
            Self::Tid => ("tid", "tid"),
            Self::Xid => ("xid", "xid"),
            Self::Cid => ("cid", "cid"),
            Self::Oid => ("oid", "oid"),
            Self::Regclass => ("regclass", "regclass"),
            Self::Point => ("point", "point"),
            Self::Void => ("void", "void"),
            Self::Float4 => ("real", "float4"),
            Self::Float8 => ("double precision", "float8"),
            Self::Date => ("date", "date"),
            Self::Uuid => ("uuid", "uuid"),
            Self::Int4Range => ("int4range", "int4range"),
            Self::Xid8 => ("xid8", "xid8"),
            Self::Bit(_) => ("bit", "bit"),
            Self::Record => ("record", "record"),
            Self::Int2Array => ("smallint[]", "int2"),
            Self::Int8Array => ("bigint[]", "int8"),
            Self::BoolArray => ("boolean[]", "bool"),
            Self::ByteaArray => ("bytea[]", "bytea"),
        }
    }
}

/// The type with its modifier, as PostgreSQL's `format_type` prints it.
impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = self.sql_name();
        match self {
            // A bare `character` would mean `character(1)`.
            Self::Char(None) => f.write_str("bpchar"),
            Self::Bit(None) => f.write_str("\"bit\""),
            Self::Char(Some(length)) | Self::Varchar(Some(length)) | Self::Bit(Some(length)) => {
                write!(f, "{name}({length})")
            }
            Self::Numeric(Some((precision, scale))) => write!(f, "{name}({precision},{scale})"),
            _ => f.write_str(name),
        }
    }
}
