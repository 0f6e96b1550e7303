//! The locks that the inspecting functions hold for the length of a call.
//!
//! A call waits for its lock wherever an expression can. In a cursor it is refused if it would have to.

use heapsim_scenario::{LockMode, SqlError, SqlResult, SystemFunction, Value};
use heapsim_storage::{Cx, LockTag, PortalId, RelationRef, Request, Run};

use super::text_of;

/// What a function locks.
#[derive(Clone, Copy)]
pub(super) enum Opening {
    /// The table or index that it is given, for reading.
    Relation,
    /// An index and its table, in this mode.
    WithTable(LockMode),
}

impl Opening {
    pub(super) const AMCHECK: Self = Self::WithTable(LockMode::AccessShare);
    pub(super) const SUMMARIZE: Self = Self::WithTable(LockMode::ShareUpdateExclusive);

    pub(super) fn of(function: SystemFunction) -> Option<Self> {
        use SystemFunction::*;
        match function {
            RelationSize | GetRawPage | Relpages | TableSize | IndexesSize | TotalRelationSize
            | Freespace => Some(Self::Relation),
            BtIndexParentCheck => Some(Self::WithTable(LockMode::Share)),
            TruncateVisibilityMap => Some(Self::WithTable(LockMode::AccessExclusive)),
            BtIndexCheck => Some(Self::AMCHECK),
            BrinSummarizeNewValues => Some(Self::SUMMARIZE),
            _ => None,
        }
    }

    /// The request to make for `named`, if any. It belongs to a level below the present one, which tells it from a lock
    /// that the transaction keeps.
    fn request(self, cx: &Cx<'_>, named: &RelationRef) -> Option<Request> {
        let mode = if let Self::WithTable(mode) = self { mode } else { LockMode::AccessShare };
        let (tag, depth) = (LockTag::Table(named.table().oid), cx.session.txn.depth() + 1);
        let request = Request { backend: cx.id, tag, mode, depth };
        let (Self::Relation, RelationRef::Index(_, index)) = (self, named) else { return Some(request) };
        // An index has no lock of its own here. Whoever has it locked exclusively has dropped or emptied it, and holds its table.
        let has_replaced_it =
            |holder| cx.db.catalog.find(holder, &index.name).is_none_or(|it| it.file() != index.file);
        cx.db.locks.holders_against(&request).any(has_replaced_it).then_some(request)
    }

    /// Takes the lock for a call on `name`. The call itself reports a name that means nothing.
    pub(super) fn lock(self, cx: &mut Cx<'_>, name: &Value) -> Run<()> {
        let named = cx.db.catalog.find(cx.id, text_of(name));
        match named.and_then(|named| self.request(cx, &named)) {
            Some(request) if cx.session.portal == PortalId::STATEMENT || cx.session.portal.nesting() > 0 => {
                cx.lock_at(request.tag, request.mode, request.depth)
            }
            _ => Ok(()),
        }
    }

    /// Finds the relation for a call, which either has its lock or could get it at once.
    pub(super) fn open(self, cx: &Cx<'_>, name: &Value) -> SqlResult<RelationRef> {
        let named = cx.find_relation(text_of(name))?;
        if self.request(cx, &named).is_some_and(|it| cx.db.locks.holders_against(&it).next().is_some()) {
            return Err(SqlError::unsupported(
                "an inspecting function that has to wait for a lock in a cursor",
            ));
        }
        Ok(named)
    }
}

/// Lets go of the locks of calls that have returned.
pub(crate) fn unlock_inspected(cx: &mut Cx<'_>) {
    let depth = cx.session.txn.depth();
    cx.db.locks.release(cx.id, |lock| lock.depth > depth);
}
