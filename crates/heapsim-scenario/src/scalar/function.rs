//! The pure operations that a [`Scalar::Call`](crate::Scalar::Call) can name.

use crate::{BinaryOp, CompareOp, Type, UnaryOp};

/// A pure function or operator. The types of its arguments and result pick the implementation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    /// `-` or `~`
    Unary(UnaryOp),
    /// Arithmetic, `||`, `LIKE`, `&&` or a `jsonb` lookup.
    Binary(BinaryOp),
    /// A conversion to the result type.
    Cast {
        /// Whether text that is too long is cut, as when the cast is written out, instead of refused.
        truncate: bool,
    },
    /// `IS [NOT] TRUE` or `IS [NOT] FALSE`
    Is {
        /// Which of the two is tested for.
        value: bool,
        /// `NOT`
        negated: bool,
    },
    /// `IS DISTINCT FROM`, in the order of this type.
    Distinct(Type),
    /// Whether the first argument equals one of the others, in the order of this type.
    In(Type),
    /// `operand op ANY (array)`
    Any(CompareOp),
    /// `container[index]`
    Subscript,
    /// `ARRAY[...]`
    Array,
    /// `ROW(...)`
    Row,
    /// `CASE`. The arguments are each condition with its result, and then the `ELSE`.
    Case,
    /// `COALESCE`
    Coalesce,
    /// `NULLIF`, in the order of this type.
    NullIf(Type),
    /// A function called by name.
    Named(Builtin),
}

/// A pure function that is called by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant is the function of that name")]
pub enum Builtin {
    Abs,
    ArrayAppend,
    ArrayLength,
    ArrayLower,
    ArrayPosition,
    ArrayRemove,
    ArrayToString,
    Ascii,
    Btrim,
    Cardinality,
    Ceil,
    CharLength,
    Chr,
    Concat,
    ConcatWs,
    Decode,
    Div,
    Encode,
    Floor,
    Format,
    GetBit,
    GetByte,
    Greatest,
    JsonbArrayLength,
    JsonbBuildArray,
    JsonbBuildObject,
    JsonbInsert,
    JsonbSet,
    JsonbTypeof,
    Least,
    Left,
    Length,
    Lower,
    Lpad,
    Ltrim,
    Md5,
    Mod,
    OctetLength,
    PgColumnSize,
    PgSizePretty,
    Power,
    QuoteIdent,
    QuoteLiteral,
    Repeat,
    Replace,
    Reverse,
    Right,
    Round,
    Rpad,
    Rtrim,
    SetByte,
    Sign,
    SplitPart,
    Sqrt,
    StartsWith,
    StringToArray,
    Strpos,
    Substr,
    Substring,
    ToHex,
    ToJsonb,
    Translate,
    Trunc,
    Upper,
}

impl Function {
    /// Whether a null argument always makes the result null.
    pub(super) fn is_strict(self, result: Type) -> bool {
        use Builtin::*;
        match self {
            Self::Binary(BinaryOp::Concat) => result.element().is_none(),
            Self::Unary(_) | Self::Binary(_) | Self::Cast { .. } | Self::Subscript => true,
            Self::Named(builtin) => !matches!(
                builtin,
                ArrayAppend
                    | ArrayPosition
                    | ArrayRemove
                    | Concat
                    | ConcatWs
                    | Format
                    | Greatest
                    | JsonbBuildArray
                    | JsonbBuildObject
                    | Least
            ),
            _ => false,
        }
    }
}
