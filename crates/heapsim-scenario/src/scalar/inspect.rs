//! Questions about the shape of a [`Scalar`], and rewriting it.

use crate::{Nested, Volatility};
use std::slice;

use crate::{Builtin, ColumnSet, Function, Scalar, StoredProperty, Type};

impl Scalar {
    /// The type of its result.
    #[inline]
    pub fn ty(&self) -> Type {
        match self {
            Self::Const(_, ty)
            | Self::Column(_, ty)
            | Self::Call { ty, .. }
            | Self::System { ty, .. }
            | Self::Nested { ty, .. } => *ty,
            Self::Stored(StoredProperty::Size | StoredProperty::Layout, _) => Type::Int4,
            Self::Stored(StoredProperty::Compression, _) => Type::Text,
            Self::Stored(StoredProperty::ToastChunkId, _) => Type::Oid,
            Self::Stored(StoredProperty::Form, _) => Type::Bytea,
            _ => Type::Bool,
        }
    }

    /// Its operands.
    pub fn children(&self) -> impl Iterator<Item = &Self> {
        let (first, last): (&[Self], Option<&Self>) = match self {
            Self::Const(..) | Self::Column(..) | Self::Stored(..) => (&[], None),
            Self::Compare { left, right, .. } | Self::Contains(left, right) => {
                (slice::from_ref(left), Some(right))
            }
            Self::AnyOf { operand, .. } | Self::IsNull { operand, .. } | Self::Not(operand) => {
                (&[], Some(operand))
            }
            Self::And(args)
            | Self::Or(args)
            | Self::Call { args, .. }
            | Self::System { args, .. }
            | Self::Nested { args, .. } => (args, None),
        };
        first.iter().chain(last)
    }

    pub(crate) fn children_mut(&mut self) -> impl Iterator<Item = &mut Self> {
        let (first, last): (&mut [Self], Option<&mut Self>) = match self {
            Self::Const(..) | Self::Column(..) | Self::Stored(..) => (&mut [], None),
            Self::Compare { left, right, .. } | Self::Contains(left, right) => {
                (slice::from_mut(left), Some(right))
            }
            Self::AnyOf { operand, .. } | Self::IsNull { operand, .. } | Self::Not(operand) => {
                (&mut [], Some(operand))
            }
            Self::And(args)
            | Self::Or(args)
            | Self::Call { args, .. }
            | Self::System { args, .. }
            | Self::Nested { args, .. } => (args, None),
        };
        first.iter_mut().chain(last)
    }

    /// Whether `test` holds of it or of anything inside it.
    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.children().any(|child| child.any(test))
    }

    /// The columns that it reads.
    pub fn columns(&self) -> ColumnSet {
        match self {
            Self::Column(position, _) | Self::Stored(_, position) => ColumnSet::from_iter([*position]),
            _ => self.children().fold(ColumnSet::EMPTY, |set, child| set | child.columns()),
        }
    }

    /// Whether it can be evaluated without an [`Environment`](crate::Environment).
    pub fn is_pure(&self) -> bool {
        !self.any(&|scalar| matches!(scalar, Self::System { .. } | Self::Stored(..) | Self::Nested { .. }))
    }

    /// Whether it has one value throughout a scan: it reads no column and calls nothing volatile.
    pub fn is_pseudoconstant(&self) -> bool {
        !self.any(&|scalar| match scalar {
            Self::Column(..) | Self::Stored(..) => true,
            Self::System { function, .. } => !function.is_stable(),
            Self::Nested { callee, .. } => {
                matches!(&**callee, Nested::Routine(it) if it.volatility == Volatility::Volatile)
            }
            _ => false,
        })
    }

    /// Whether both are one expression, even if one is a column that is relabelled.
    pub fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Column(a, _), Self::Column(b, _)) => a == b,
            _ => self == other,
        }
    }

    /// Whether PostgreSQL allows it in an index.
    pub fn is_immutable(&self) -> bool {
        !self.any(&Self::depends_on_session)
    }

    /// Whether PostgreSQL marks the outermost operation as stable or volatile.
    fn depends_on_session(&self) -> bool {
        let has_stable_text = |ty: Type| {
            ty.is_timestamp()
                || ty.element().is_some()
                || matches!(ty, Type::Regclass | Type::Date | Type::Record)
        };
        match self {
            Self::System { .. } | Self::Stored(..) => true,
            Self::Nested { callee, .. } => {
                !matches!(&**callee, Nested::Routine(it) if it.volatility == Volatility::Immutable)
            }
            Self::Compare { left, right, .. } => left.ty().is_timestamp() && left.ty() != right.ty(),
            Self::Call { function: Function::Cast { .. }, args, ty } => {
                let from = args[0].ty();
                let is_by_element = from.element().is_some() && ty.element().is_some();
                let is_in_any_zone = [from, *ty].iter().all(|it| matches!(it, Type::Date | Type::Timestamp));
                !is_by_element && !is_in_any_zone && (has_stable_text(from) || has_stable_text(*ty))
            }
            Self::Call { function: Function::Named(builtin), .. } => {
                use Builtin::*;
                matches!(
                    builtin,
                    ArrayToString
                        | Concat
                        | ConcatWs
                        | Format
                        | JsonbBuildArray
                        | JsonbBuildObject
                        | PgColumnSize
                        | ToJsonb
                )
            }
            _ => false,
        }
    }

    /// The conditions that must all hold for it to hold.
    pub fn conjuncts(&self) -> &[Self] {
        if let Self::And(members) = self { members } else { slice::from_ref(self) }
    }

    /// A copy in which the outermost parts that `f` answers for are replaced by its answers.
    #[must_use]
    pub fn replace(&self, f: &dyn Fn(&Self) -> Option<Self>) -> Self {
        let mut copy = self.clone();
        copy.replace_in_place(f);
        copy
    }

    fn replace_in_place(&mut self, f: &dyn Fn(&Self) -> Option<Self>) {
        match f(self) {
            Some(replacement) => *self = replacement,
            None => self.children_mut().for_each(|child| child.replace_in_place(f)),
        }
    }
}
