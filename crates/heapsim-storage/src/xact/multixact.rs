//! Multixacts: how several transactions share one xmax.

use std::sync::Arc;

use heapsim_page::{Infomask, Infomask2, MultiXactId, TransactionId, TupleHeader};
use heapsim_scenario::{RowLockMode, SqlError};
use smallvec::{SmallVec, smallvec};

use crate::wal::{
    Effect, RecordHeader, RecordKind, SIZE_OF_MULTIXACT_CREATE, SIZE_OF_MULTIXACT_MEMBER, xlog_insert_alone,
};
use crate::{Cx, Mark};

/// How many multixacts a transaction remembers, to use again for the same members.
const CACHE_SIZE: usize = 256;

/// A transaction's hold on a tuple.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MultiXactMember {
    /// The transaction or subtransaction.
    pub xid: TransactionId,
    /// How strong the hold is.
    pub mode: RowLockMode,
    /// Whether it updated or deleted the tuple, rather than only locking it.
    pub updates: bool,
}

impl MultiXactMember {
    /// `mxstatus_to_string`
    pub fn status(self) -> &'static str {
        match (self.updates, self.mode) {
            (true, RowLockMode::Update) => "upd",
            (true, _) => "nokeyupd",
            (false, RowLockMode::KeyShare) => "keysh",
            (false, RowLockMode::Share) => "sh",
            (false, RowLockMode::NoKeyUpdate) => "fornokeyupd",
            (false, RowLockMode::Update) => "forupd",
        }
    }

    pub(crate) fn conflicts_with(self, mode: RowLockMode) -> bool {
        // Key-share conflicts only with the strongest mode, share with the two strongest, and so on.
        self.mode as u8 + mode as u8 >= RowLockMode::Update as u8
    }
}

/// The members of every multixact.
#[derive(Clone, Debug, Hash)]
pub struct MultiXacts {
    first: MultiXactId,
    members: Vec<Arc<[MultiXactMember]>>,
}

impl MultiXacts {
    /// No multixact yet, with `first` to come.
    pub fn new(first: MultiXactId) -> Self {
        Self { first, members: Vec::new() }
    }

    /// `nextMXact`
    pub fn next(&self) -> MultiXactId {
        MultiXactId(self.first.0 + self.members.len() as u32)
    }

    /// Adds a multixact that the primary made.
    pub(crate) fn restore(&mut self, multi: MultiXactId, members: Arc<[MultiXactMember]>) {
        self.members.resize((multi.0 - self.first.0) as usize, Arc::default());
        self.members.push(members);
    }

    /// `GetMultiXactIdMembers`
    pub fn members(&self, multi: MultiXactId) -> &[MultiXactMember] {
        self.members.get(multi.0.wrapping_sub(self.first.0) as usize).map_or(&[], |members| members)
    }

    /// Everyone whom the tuple's xmax names, whatever has become of them, unless it is hinted invalid.
    pub(crate) fn holders(&self, header: &TupleHeader) -> SmallVec<[MultiXactMember; 4]> {
        if header.has(Infomask::XMAX_INVALID) {
            return SmallVec::new();
        }
        if let Some(multi) = header.multi() {
            return self.members(multi).into();
        }
        let updates = !header.has(Infomask::XMAX_LOCK_ONLY);
        let mode = match header.infomask & Infomask::XMAX_SHR_LOCK {
            Infomask::XMAX_KEYSHR_LOCK if !updates => RowLockMode::KeyShare,
            Infomask::XMAX_SHR_LOCK if !updates => RowLockMode::Share,
            _ if header.infomask2.contains(Infomask2::KEYS_UPDATED) => RowLockMode::Update,
            _ => RowLockMode::NoKeyUpdate,
        };
        smallvec![MultiXactMember { xid: header.raw_xmax, mode, updates }]
    }

    /// The xid in xmax, or the member of its multixact that updated the tuple.
    #[inline]
    pub fn updater(&self, header: &TupleHeader) -> TransactionId {
        let Some(multi) = header.multi() else { return header.raw_xmax };
        self.members(multi).iter().find(|member| member.updates).map_or(TransactionId::INVALID, |it| it.xid)
    }
}

/// `MultiXactIdCreateFromMembers`: a multixact with these members.
pub(crate) fn multixact_id_create(cx: &mut Cx<'_>, members: &mut [MultiXactMember]) -> MultiXactId {
    members.sort_by_key(|member| (member.xid.0, member.updates, member.mode));
    let cache = &mut cx.session.txn.multis;
    if let Some(at) = cache.iter().rposition(|&multi| cx.db.multis.members(multi) == members) {
        cache[at..].rotate_left(1);
        return cache[cache.len() - 1];
    }
    let multi = cx.db.multis.next();
    cx.db.multis.members.push(Arc::from(&*members));
    remember(cache, multi);
    cx.mark(Mark::MultiXactCreated);
    // It may come in the middle of a change to a page, whose own record follows.
    xlog_insert_alone(
        cx,
        RecordHeader::new(
            RecordKind::CreateMulti,
            0,
            SIZE_OF_MULTIXACT_CREATE + SIZE_OF_MULTIXACT_MEMBER * members.len(),
            0,
        ),
        || Effect::Multi(multi, Arc::from(&*members)),
    );
    multi
}

/// `GetOldestMultiXactId`, for `OldestMxact`: no older multixact has a running member, or can be copied into a new tuple.
pub fn get_oldest_multixact_id(cx: &Cx<'_>) -> MultiXactId {
    let held = cx.db.procs().flat_map(|(_, proc)| [proc.oldest_member, proc.oldest_visible]).flatten();
    held.fold(cx.db.multis.next(), MultiXactId::min)
}

/// `MultiXactIdSetOldestMember`: declares that this transaction may become a member of any multixact made from now on.
#[inline]
pub(crate) fn multixact_id_set_oldest_member(cx: &mut Cx<'_>) {
    let next = cx.db.multis.next();
    cx.proc_mut().oldest_member.get_or_insert(next);
}

/// The error of a `MultiXactIdExpand` that adds `updater` to a multixact which still has one.
#[cold]
pub(crate) fn second_updater(cx: &Cx<'_>, multi: MultiXactId, updater: MultiXactMember) -> SqlError {
    let kept = cx.db.multis.members(multi).iter().filter(|it| it.updates || cx.db.log.is_running(it.xid));
    let mut members: Vec<_> = kept.chain([&updater]).collect();
    members.sort_by_key(|it| (it.xid.0, it.updates, it.mode));
    let show = |it: &&MultiXactMember| format!("{} ({})", it.xid, it.status());
    let list = members.iter().map(show).collect::<Vec<_>>().join(", ");
    SqlError::internal(format!(
        "new multixact has more than one updating member: 0 {}[{list}]",
        members.len()
    ))
}

/// What reading a multixact's members does to the reader. It caches them, and `MultiXactIdSetOldestVisible` holds back
/// `OldestMxact` until its transaction ends.
#[cold]
pub(crate) fn note_multixact_read(cx: &mut Cx<'_>, multi: MultiXactId) {
    let cache = &mut cx.session.txn.multis;
    if let Some(at) = cache.iter().rposition(|it| *it == multi) {
        cache[at..].rotate_left(1);
        return;
    }
    remember(cache, multi);
    if cx.proc().oldest_visible.is_none() {
        let members = cx.db.procs().filter_map(|(_, proc)| proc.oldest_member);
        cx.proc_mut().oldest_visible = Some(members.fold(cx.db.multis.next(), MultiXactId::min));
    }
}

fn remember(cache: &mut Vec<MultiXactId>, multi: MultiXactId) {
    if cache.len() == CACHE_SIZE {
        cache.remove(0);
    }
    cache.push(multi);
}
