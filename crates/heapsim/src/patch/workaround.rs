//! Keeping a known bug from striking on a real server.
//!
//! A patch can make a known bug strike where the model, which lacks the patch, sees nothing: without HOT, say, there are more index tuples.
//! A finding that goes away with the bug's workaround is put down to the bug.

use heapsim_check::Invariant;
use heapsim_engine::Bug;
use heapsim_scenario::{CreateIndex, Expr, IndexMethod, Statement, Type};

use crate::real::Sends;

fn statements(sends: &Sends) -> impl Iterator<Item = &Statement> {
    sends.list.iter().flat_map(|it| it.query.statements.iter())
}

/// `sends` with each index as `change` leaves it, unless that changes none.
fn with_indexes(sends: &Sends, change: impl Fn(&mut CreateIndex)) -> Option<Sends> {
    let mut changed = sends.clone();
    for send in &mut changed.list {
        let mut all = send.query.statements.to_vec();
        for statement in &mut all {
            if let Statement::CreateIndex(index) = statement {
                change(index);
            }
        }
        if *all != *send.query.statements {
            send.query = all.into();
        }
    }
    let differs = statements(&changed).ne(statements(sends));
    differs.then_some(changed)
}

/// No key of `bpchar` without a length is deduplicated.
fn without_padded_postings(sends: &Sends) -> Option<Sends> {
    let tables = statements(sends)
        .filter_map(|it| if let Statement::CreateTable(table) = it { Some(table) } else { None });
    let padded: Vec<_> = tables
        .flat_map(|it| &it.columns)
        .filter(|it| it.ty == Type::Char(None))
        .map(|it| Expr::column(&*it.name))
        .collect();
    with_indexes(sends, |index| {
        if index.method == IndexMethod::Btree && index.keys.iter().any(|key| padded.contains(&key.expr)) {
            index.options.deduplicate_items = Some(false);
        }
    })
}

/// A btree stands in for each GiST index, if a VACUUM can overtake a scan.
fn without_gist(sends: &Sends) -> Option<Sends> {
    let has = |is_it: fn(&Statement) -> bool| statements(sends).any(is_it);
    let can_overtake = has(|it| matches!(it, Statement::Vacuum(_)))
        && (sends.moves.is_some() || has(|it| matches!(it, Statement::Declare { .. })));
    with_indexes(sends, |index| {
        if can_overtake && index.method == IndexMethod::Gist {
            index.method = IndexMethod::Btree;
        }
    })
}

/// Each known bug that could break `invariant` in `sends` and has a workaround, with the scenario that uses that.
pub(super) fn workarounds(sends: &Sends, invariant: Invariant) -> impl Iterator<Item = (Bug, Sends)> {
    let padded = without_padded_postings(sends)
        .filter(|_| matches!(invariant, Invariant::Answer | Invariant::IndexComplete));
    let gist = without_gist(sends).filter(|_| invariant == Invariant::Answer);
    [(Bug::BpcharPostingSplit, padded), (Bug::GistIosNoInterlock, gist)]
        .into_iter()
        .filter_map(|(bug, sends)| Some((bug, sends?)))
}

/// Whether `log` may show a fault of 18.6's consistency check rather than of redo. A row lock's redo clears `HEAP_COMBOCID`, which the
/// primary keeps, and `heap_mask` hides that only in a tuple that is not frozen. Only a rollback to a savepoint leaves such a tuple alive.
pub(super) fn may_be_unmasked_combo_cid(sends: &Sends, log: &[String]) -> bool {
    ["inconsistent page found", "for Heap/LOCK:"]
        .iter()
        .all(|words| log.iter().any(|line| line.contains(words)))
        && statements(sends).any(|it| matches!(it, Statement::RollbackTo(_)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Scenario;

    fn bugs(sql: &str, invariant: Invariant) -> Vec<Bug> {
        let sends = Sends::runs_of(&Scenario::parse("t.sql", sql).unwrap()).next().unwrap();
        workarounds(&sends, invariant).map(|it| it.0).collect()
    }

    #[test]
    fn a_workaround_is_tried_only_where_its_bug_could_strike() {
        let table = "CREATE TABLE t (id int, k bpchar);";
        assert_eq!(
            bugs(&format!("{table} CREATE INDEX ON t (k);"), Invariant::IndexComplete),
            [Bug::BpcharPostingSplit]
        );
        assert_eq!(bugs(&format!("{table} CREATE INDEX ON t (k);"), Invariant::Lock), []);
        assert_eq!(bugs(&format!("{table} CREATE INDEX ON t (id);"), Invariant::IndexComplete), []);
        let gist =
            format!("{table} CREATE INDEX ON t USING gist (id); DECLARE c CURSOR FOR SELECT id FROM t;");
        assert_eq!(bugs(&gist, Invariant::Answer), []);
        assert_eq!(bugs(&format!("{gist} VACUUM t;"), Invariant::Answer), [Bug::GistIosNoInterlock]);
    }
}
