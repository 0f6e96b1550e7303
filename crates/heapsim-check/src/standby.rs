//! The history of the standby, whose snapshots are made of the commits that it has replayed.

mod replay;

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use heapsim_engine::{BackendId, Event, FileId, ScanId, Table};
use heapsim_page::{BlockNumber, ItemPointer, OffsetNumber, TransactionId};
use heapsim_scenario::{Isolation, Value};

use crate::answer::Expectation;
use crate::history::{Maker, Version, ctid_value};
use crate::violation::Verdict;

#[derive(Clone, Debug)]
struct Archived {
    tid: ItemPointer,
    /// Its columns, and then its TID.
    values: Arc<[Value]>,
    maker: Maker,
    deleter: Option<TransactionId>,
}

impl Hash for Archived {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.tid, self.maker, self.deleter).hash(state);
    }
}

/// Every version that the primary has stored. The standby may need one long after the primary has removed it.
#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct Archive(BTreeMap<FileId, Arc<Vec<Archived>>>);

impl Archive {
    fn of(&self, file: FileId) -> impl Iterator<Item = &Archived> + Clone {
        self.0.get(&file).into_iter().flat_map(|it| it.iter())
    }

    pub(crate) fn add(&mut self, file: FileId, tid: ItemPointer, version: &Version) {
        let archived = Archived { tid, values: version.values.clone(), maker: version.maker, deleter: None };
        Arc::make_mut(self.0.entry(file).or_default()).push(archived);
    }

    /// Takes in a rewrite. A snapshot on the standby may still need a version that was left out, so that gets a place where no tuple is.
    pub(crate) fn copy(&mut self, from: FileId, to: FileId, moves: &[(ItemPointer, ItemPointer)]) {
        let mut places: BTreeMap<_, _> = moves.iter().copied().collect();
        let mut nowhere = (0..BlockNumber::INVALID.0)
            .rev()
            .map(|block| ItemPointer::new(BlockNumber(block), OffsetNumber(1)));
        let moved = |it: &Archived| {
            let tid = places
                .remove(&it.tid)
                .or_else(|| nowhere.next())
                .expect("there are fewer versions than blocks");
            let values = it.values[..it.values.len() - 1].iter().cloned().chain([ctid_value(tid)]).collect();
            Archived { tid, values, ..it.clone() }
        };
        // Of the versions that have had one TID, the last is the one that was there.
        let copies = self.0.get(&from).into_iter().flat_map(|it| it.iter().rev()).map(moved).collect();
        self.0.insert(to, Arc::new(copies));
    }

    /// Notes that `xid` deleted the last version stored at `tid`, or with `None` that it was withdrawn.
    pub(crate) fn end(&mut self, file: FileId, tid: ItemPointer, xid: Option<TransactionId>) {
        if let Some(it) = Arc::make_mut(self.0.entry(file).or_default()).iter_mut().rfind(|it| it.tid == tid)
        {
            it.deleter = xid;
            it.maker = xid.map_or(Maker::Withdrawn, |_| it.maker);
        }
    }
}

/// For each committed xid, the number of its commit.
#[derive(Clone, Debug, Default, Hash)]
struct Commits(BTreeMap<u32, usize>);

impl Commits {
    fn sees(&self, snapshot: usize, version: &Archived) -> bool {
        let counts = |xid: TransactionId| self.0.get(&xid.0).is_some_and(|at| *at <= snapshot);
        let is_made =
            matches!(version.maker, Maker::Xid(xid) if counts(xid)) || version.maker == Maker::Frozen;
        is_made && !version.deleter.is_some_and(counts)
    }
}

/// A snapshot is the number of commits that had been replayed.
#[derive(Clone, Debug, Default, Hash)]
struct Reader {
    transaction_snapshot: Option<usize>,
    statement_snapshot: Option<usize>,
    scans: Vec<(ScanId, Expectation, usize)>,
}

#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct Standby {
    commits: usize,
    committed: Commits,
    readers: BTreeMap<BackendId, Reader>,
}

/// The row with the columns that `table` has now, and its TID.
fn as_defined(table: &Table, values: &Arc<[Value]>) -> Arc<[Value]> {
    let (tid, stored) = values.split_last().expect("a row ends with its TID");
    let value = |at: usize| stored.get(at).unwrap_or(&table.columns[at].missing);
    if stored.len() == table.columns.len() {
        values.clone()
    } else {
        (0..table.columns.len()).map(value).chain([tid]).cloned().collect()
    }
}

impl Standby {
    pub(crate) fn has_reader(&self, backend: BackendId) -> bool {
        self.readers.contains_key(&backend)
    }

    /// Takes in the event if it is the standby's, and says whether it was.
    pub(crate) fn hear(
        &mut self,
        archive: &Archive,
        backend: BackendId,
        event: Event<'_>,
    ) -> Option<Verdict> {
        match event {
            Event::MovedToStandby => _ = self.readers.entry(backend).or_default(),
            Event::CommitReplayed { xids } => {
                self.commits += 1;
                self.committed.0.extend(xids.iter().map(|xid| (xid.0, self.commits)));
            }
            Event::Failed(_) | Event::Crashed => return None,
            _ => return self.readers.contains_key(&backend).then(|| self.read(archive, backend, event)),
        }
        Some(Ok(()))
    }

    fn read(&mut self, archive: &Archive, backend: BackendId, event: Event<'_>) -> Verdict {
        let reader = self.readers.get_mut(&backend).expect("it is on the standby");
        match event {
            Event::SnapshotNeeded { isolation: Isolation::ReadCommitted } => {
                reader.statement_snapshot = Some(self.commits)
            }
            Event::SnapshotNeeded { .. } => {
                reader.statement_snapshot = Some(*reader.transaction_snapshot.get_or_insert(self.commits))
            }
            Event::Committed | Event::RolledBack { depth: 1 } => reader.transaction_snapshot = None,
            Event::StatementEnded => reader.statement_snapshot = None,
            Event::Cancelled => *reader = Reader::default(),
            Event::ScanOpened { scan, table, filter, columns } => {
                let snapshot =
                    reader.statement_snapshot.expect("a statement takes a snapshot before it scans");
                let seen = archive.of(table.file).filter(|it| self.committed.sees(snapshot, it));
                let mut seen: Vec<_> = seen.map(|it| (it.tid, as_defined(table, &it.values))).collect();
                seen.sort_unstable_by_key(|it| it.0);
                let expectation =
                    Expectation::new(table, seen.iter().map(|(tid, values)| (*tid, values)), filter, columns);

                reader.scans.push((scan, expectation.on_standby(), snapshot));
            }
            Event::ScanRow { scan, tid, row } => {
                return reader
                    .scans
                    .iter_mut()
                    .filter(|it| it.0 == scan)
                    .try_for_each(|it| it.1.row(None, tid, row));
            }
            Event::ScanTurned { scan, is_on_row } => {
                reader.scans.iter_mut().filter(|it| it.0 == scan).for_each(|it| it.1.turn(is_on_row))
            }
            Event::ScanRewound { scan } => {
                reader.scans.iter_mut().filter(|it| it.0 == scan).for_each(|it| it.1.rewind())
            }
            Event::ScanExhausted { scan } => {
                return reader.scans.iter().filter(|it| it.0 == scan).try_for_each(|it| it.1.exhausted());
            }
            Event::PortalClosed { portal } => reader.scans.retain(|it| it.0.portal != portal),
            _ => {}
        }
        Ok(())
    }
}
