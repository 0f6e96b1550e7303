//! The things in the catalog that have no pages: routines, sequences and views.

use std::sync::Arc;

use heapsim_page::Oid;
use heapsim_scenario::{Name, Routine, Type, ViewQuery};

/// A sequence's definition. Where it has got to is a [`SequenceState`].
#[derive(Clone, Debug, Hash)]
#[expect(missing_docs, reason = "each field is the option of that name")]
pub struct Sequence {
    pub oid: Oid,
    pub name: Name,
    pub ty: Type,
    pub start: i64,
    pub increment: i64,
    pub min: i64,
    pub max: i64,
    pub cycle: bool,
    /// The table and the column that it is dropped with.
    pub owned_by: Option<(Oid, usize)>,
    /// The backend that it belongs to, if it is that of a temporary table.
    pub owner: Option<crate::BackendId>,
}

/// Where a sequence has got to. No rollback undoes it.
#[derive(Clone, Copy, Debug, Hash)]
pub struct SequenceState {
    /// `last_value`
    pub last: i64,
    /// `is_called`
    pub is_called: bool,
    /// `log_cnt`: how many more values the last WAL record covers.
    pub logged: u8,
}

/// A view.
#[derive(Clone, Debug, Hash)]
pub struct View {
    /// Its oid.
    pub oid: Oid,
    /// Its name.
    pub name: Name,
    /// The names of its columns.
    pub columns: Vec<Name>,
    /// Its query.
    pub query: ViewQuery,
}

/// One of them.
#[derive(Clone, Debug, Hash)]
#[expect(missing_docs, reason = "each variant is the object of that name")]
pub enum Object {
    Routine(Arc<Routine>),
    Sequence(Sequence),
    View(View),
}

impl Object {
    /// Its oid and name, if it is a relation.
    pub fn as_relation(&self) -> Option<(Oid, &str)> {
        match self {
            Self::Routine(_) => None,
            Self::Sequence(Sequence { oid, name, .. }) | Self::View(View { oid, name, .. }) => {
                Some((*oid, name))
            }
        }
    }

    /// Whether the two are definitions of one thing.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Routine(a), Self::Routine(b)) => (&a.name, a.input_types()) == (&b.name, b.input_types()),
            _ => self.as_relation().map(|it| it.0) == other.as_relation().map(|it| it.0),
        }
    }
}
