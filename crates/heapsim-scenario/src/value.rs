//! Types and their values.

use std::sync::Arc;

/// A PostgreSQL type, with its modifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// `boolean`
    Bool,
    /// `smallint`
    Int2,
    /// `integer`
    Int4,
    /// `bigint`
    Int8,
    /// `text`
    Text,
    /// `character varying(n)`
    Varchar(Option<u32>),
    /// `character(n)`; without a length, `bpchar`
    Char(Option<u32>),
    /// `numeric(precision, scale)`
    Numeric(Option<(u16, i16)>),
    /// `timestamp without time zone`
    Timestamp,
    /// `timestamp with time zone`, always in UTC
    TimestampTz,
    /// `integer[]`
    Int4Array,
    /// `text[]`
    TextArray,
    /// `tid[]`
    TidArray,
    /// `jsonb`
    Jsonb,
    /// `bytea`
    Bytea,
    /// `tid`
    Tid,
    /// `xid`
    Xid,
    /// `cid`
    Cid,
    /// `oid`
    Oid,
    /// `regclass`, held as the relation's name
    Regclass,
    /// `point`, with whole coordinates: enough to take a `ctid` apart
    Point,
    /// `void`
    Void,
}

/// One value. Equality and hashing compare images, so `3` and `3.0` differ; SQL's ordering is
/// [`Type::compare`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Value {
    /// SQL's null, of any type.
    #[default]
    Null,
    /// A `boolean`.
    Bool(bool),
    /// Any integer type, `xid`, `cid`, `oid`, or a timestamp in microseconds from 2000-01-01.
    Int(i64),
    /// Any character type. A `character(n)` holds its padding.
    Text(Arc<str>),
    /// A `bytea`.
    Bytes(Arc<[u8]>),
    /// A `tid`: block and offset.
    Tid(u32, u16),
    /// A one-dimensional array.
    Array(Arc<[Value]>),
}
