//! Which types convert to which, and when.

use crate::{Function, Position, Scalar, SqlError, SqlResult, Type, Value};

/// How firmly a conversion is asked for, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Coercion {
    Implicit,
    Assignment,
    Explicit,
}

/// The weakest request for which PostgreSQL converts `from` to `to`.
fn needed(from: Type, to: Type) -> Option<Coercion> {
    use Coercion::*;
    use Type::*;
    Some(match (from.base(), to.base()) {
        (from, to) if from == to => Implicit,
        (Int2, Int4) | (Int2 | Int4, Int8) | (Int2 | Int4 | Int8, Numeric(_) | Oid | Regclass) => Implicit,
        (Timestamp, TimestampTz) | (Text | Varchar(_) | Oid, Regclass) | (Regclass, Oid) => Implicit,
        (Int4 | Int8 | Numeric(_), Int2 | Int4 | Int8) | (Oid | Regclass, Int4 | Int8) => Assignment,
        (TimestampTz, Timestamp) | (Timestamp | TimestampTz, Date) => Assignment,
        (Int2 | Int4 | Int8 | Numeric(_), Float4 | Float8)
        | (Float4, Float8)
        | (Date, Timestamp | TimestampTz) => Implicit,
        (Float4 | Float8, Int2 | Int4 | Int8 | Numeric(_) | Float4) => Assignment,
        (Int4 | Int8, Bit(_)) | (Bit(_), Int4 | Int8) | (Xid8, Xid) | (Jsonb, Float4 | Float8) => Explicit,
        (Bool, Int4) | (Int4, Bool) | (Jsonb, Bool | Int2 | Int4 | Int8 | Numeric(_)) => Explicit,
        (Int2 | Int4 | Int8, Bytea) | (Bytea, Int2 | Int4 | Int8) => Explicit,
        (_, Text | Varchar(_) | Char(_)) if from.is_string() => Implicit,
        (_, Text | Varchar(_) | Char(_)) => Assignment,
        (Text | Varchar(_) | Char(_), _) => Explicit,
        _ => return needed(from.element()?, to.element()?),
    })
}

pub(super) fn converts_implicitly(from: Type, to: Type) -> bool {
    needed(from, to) == Some(Coercion::Implicit)
}

/// Integers have no byte order here.
fn is_modelled(from: Type, to: Type) -> bool {
    from.is_string() || to.is_string() || ![from, to].contains(&Type::Bytea)
}

/// A conversion between a relation's name and its oid, which takes a look at the catalog.
fn looked_up(scalar: Scalar, to: Type) -> Scalar {
    let through = |function, arg, ty| Scalar::System { function, args: vec![arg], ty };
    let as_type = |it: Scalar, ty| if it.ty() == ty { it } else { cast(it, ty, false) };
    match to {
        Type::Regclass => through(crate::SystemFunction::NameOf, as_type(scalar, Type::Oid), to),
        _ => as_type(through(crate::SystemFunction::OidOf, scalar, Type::Oid), to),
    }
}

/// A bound expression, or a literal that still waits for its context to give it a type.
#[derive(Clone)]
pub(super) enum Operand<'e> {
    Typed(Scalar),
    /// A quoted string, or `NULL`.
    Unknown(Option<&'e str>),
}

impl Operand<'_> {
    pub(super) fn ty(&self) -> Option<Type> {
        match self {
            Self::Typed(scalar) => Some(scalar.ty().base()),
            Self::Unknown(_) => None,
        }
    }

    pub(super) fn type_name(&self) -> &'static str {
        self.ty().map_or("unknown", Type::sql_name)
    }

    pub(super) fn or_text(self) -> Scalar {
        match self {
            Self::Typed(scalar) => scalar,
            Self::Unknown(text) => Scalar::Const(text.map_or(Value::Null, Value::text), Type::Text),
        }
    }

    /// Converts to `to` if `coercion` allows it, and otherwise fails as `mismatch` says.
    #[inline]
    pub(super) fn coerce(
        self,
        to: Type,
        coercion: Coercion,
        mismatch: impl FnOnce(Type) -> SqlError,
    ) -> SqlResult<Scalar> {
        match self {
            Self::Typed(scalar) if scalar.ty() == to => Ok(scalar),
            Self::Typed(scalar) if needed(scalar.ty(), to).is_none_or(|needed| needed > coercion) => {
                Err(mismatch(scalar.ty()))
            }
            _ => self.convert(to, coercion),
        }
    }

    /// Converts to the type that an operator or function was chosen for. A `varchar` passes for `text`.
    #[inline]
    pub(super) fn passed_as(self, to: Type) -> SqlResult<Scalar> {
        match self {
            Self::Typed(scalar)
                if scalar.ty().base() == to
                    || (to == Type::Text && matches!(scalar.ty(), Type::Varchar(_))) =>
            {
                Ok(scalar)
            }
            _ => self.convert(to, Coercion::Implicit),
        }
    }

    /// Converts without asking whether it is allowed.
    pub(super) fn convert(self, to: Type, coercion: Coercion) -> SqlResult<Scalar> {
        let scalar = match self {
            Self::Typed(scalar) => scalar,
            Self::Unknown(None) => return Ok(Scalar::Const(Value::Null, to)),
            Self::Unknown(Some(text)) => Scalar::Const(
                to.base().parse(text).map_err(|error| error.at(Position::String(text.into())))?,
                to.base(),
            ),
        };
        let from = scalar.ty();
        let is_relabel = from.base() == to
            || matches!((from, to), (Type::Text | Type::Varchar(_), Type::Text | Type::Varchar(None)));
        Ok(match scalar {
            _ if from == to => scalar,
            _ if !is_modelled(from, to) => {
                return Err(SqlError::unsupported(format!("cast from {from} to {to}")));
            }
            _ if [from, to].contains(&Type::Regclass) && !from.is_string() && !to.is_string() => {
                looked_up(scalar, to)
            }
            Scalar::Column(position, _) if is_relabel => Scalar::Column(position, to),
            Scalar::Const(Value::Int(int), _)
                if from.is_integer() && to.is_integer() && to.holds_int(int) =>
            {
                Scalar::Const(Value::Int(int), to)
            }
            _ => cast(
                scalar,
                to,
                coercion == Coercion::Explicit
                    && (to.is_string() || matches!(to, Type::Bit(_)))
                    && to != to.base(),
            ),
        })
    }
}

pub(super) fn cast(scalar: Scalar, ty: Type, truncate: bool) -> Scalar {
    Scalar::Call { function: Function::Cast { truncate }, args: vec![scalar], ty }
}

/// Whether a type is the one that PostgreSQL prefers among its kind.
pub(super) fn is_preferred(ty: Type) -> bool {
    matches!(ty, Type::Text | Type::TimestampTz | Type::Oid | Type::Bool | Type::Float8)
}

/// PostgreSQL's `typcategory`.
fn category(ty: Type) -> char {
    match ty {
        Type::Bool => 'B',
        Type::Int2 | Type::Int4 | Type::Int8 | Type::Numeric(_) | Type::Oid | Type::Regclass => 'N',
        Type::Text | Type::Varchar(_) | Type::Char(_) => 'S',
        Type::Timestamp | Type::TimestampTz | Type::Date => 'D',
        Type::Float4 | Type::Float8 => 'N',
        Type::Bit(_) => 'V',
        Type::Int2Array | Type::Int8Array | Type::BoolArray | Type::ByteaArray => 'A',
        Type::Int4Array | Type::TextArray | Type::TidArray => 'A',
        Type::Point => 'G',
        Type::Int4Range => 'R',
        Type::Void | Type::Record => 'P',
        Type::Jsonb | Type::Bytea | Type::Tid | Type::Xid | Type::Cid | Type::Uuid | Type::Xid8 => 'U',
    }
}

/// The type that the arms of a `CASE`, or the like, settle on; `text` if none has a type. On failure,
/// the type so far and the position of the operand that does not fit it.
pub(super) fn common_type<'a, 'e: 'a>(
    operands: impl IntoIterator<Item = &'a Operand<'e>>,
) -> Result<Type, (Type, usize)> {
    let mut common = None;
    for (position, operand) in operands.into_iter().enumerate() {
        let Some(next) = operand.ty() else { continue };
        let held = *common.get_or_insert(next);
        match (converts_implicitly(held, next), converts_implicitly(next, held)) {
            (_, true) if category(held) == category(next) => {}
            (true, false) if category(held) == category(next) => common = Some(next),
            _ => return Err((held, position)),
        }
    }
    Ok(common.unwrap_or(Type::Text))
}

/// The error for types that [`common_type`] could not reconcile in `construct`.
pub(super) fn no_common_type(construct: &str, held: Type, next: Type) -> SqlError {
    let types = format!("{construct} types {} and {}", held.sql_name(), next.sql_name());
    if category(held) == category(next) {
        SqlError::unsupported(types)
    } else {
        SqlError::new(types + " cannot be matched")
    }
}
