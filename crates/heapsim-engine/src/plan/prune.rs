//! Which partitions a statement has to go through.

use super::implication::refutes;
use std::sync::Arc;

use heapsim_scenario::{CompareOp, LockMode, PartitionBound, Scalar, Value};
use heapsim_storage::access::KeyTest;
use heapsim_storage::{Cx, LockTag, Partition, Run, Table};

use super::key_test::as_test;
use crate::ddl::partitions_of;

/// Whether a row of `partition` may pass `conjunct`.
fn may_pass(partition: &Partition, conjunct: &Scalar, is_default_needed: &dyn Fn(&Value) -> bool) -> bool {
    if let Scalar::Or(arms) = conjunct {
        return arms
            .iter()
            .any(|arm| arm.conjuncts().iter().all(|it| may_pass(partition, it, is_default_needed)));
    }
    let Some((_, ty, test)) =
        as_test(conjunct).filter(|it| matches!(it.0, Scalar::Column(at, _) if *at == partition.column))
    else {
        return true;
    };
    let has = |value: &Value| {
        if partition.bound == PartitionBound::Default {
            is_default_needed(value)
        } else {
            partition.names(ty, value)
        }
    };
    match (test, &partition.bound) {
        (KeyTest::Compare(CompareOp::Eq, value), _) => has(&value),
        (KeyTest::AnyOf(values), _) => values.iter().any(has),
        (KeyTest::IsNull, _) => has(&Value::Null),
        (KeyTest::Compare(op, value), PartitionBound::List(keys)) => {
            keys.iter().any(|it| !it.is_null() && op.accepts(ty.compare(it, &value)))
        }
        (
            KeyTest::Compare(op @ (CompareOp::Lt | CompareOp::Le), value),
            PartitionBound::Range(Some(from), _),
        ) => op.accepts(ty.compare(from, &value)),
        (KeyTest::Compare(CompareOp::Gt | CompareOp::Ge, value), PartitionBound::Range(_, Some(to))) => {
            ty.compare(to, &value).is_gt()
        }
        _ => true,
    }
}

/// `prune_append_rel_partitions`: locks the partitions of `table` in which a row may pass `filter`, and gives them in the order of their bounds.
pub(crate) fn leaves_of(
    cx: &mut Cx<'_>,
    table: &Table,
    filter: Option<&Scalar>,
    mode: LockMode,
) -> Run<Vec<Arc<Table>>> {
    let Some(key) = table.partition_key else { return Ok(Vec::new()) };
    let (ty, all) = (table.columns[key].ty, partitions_of(cx, table));
    let is_default_needed =
        |value: &Value| !all.iter().flat_map(|it| &it.partition).any(|it| it.names(ty, value));
    let is_wanted = |partition: &Partition| {
        filter.into_iter().flat_map(Scalar::conjuncts).all(|it| may_pass(partition, it, &is_default_needed))
    };
    let mut leaves: Vec<_> = all.iter().filter(|it| it.partition.iter().all(is_wanted)).cloned().collect();
    let place = |table: &Table| match table.partition.as_ref().map(|it| &it.bound) {
        Some(PartitionBound::Range(None, _)) => (0, Value::Null),
        Some(PartitionBound::Range(Some(from), _)) => (1, from.clone()),
        Some(PartitionBound::List(keys)) => keys
            .iter()
            .filter(|it| !it.is_null())
            .min_by(|a, b| ty.compare(a, b))
            .map_or((2, Value::Null), |it| (1, it.clone())),
        _ => (3, Value::Null),
    };
    leaves.sort_by(|a, b| match (place(a), place(b)) {
        ((1, a), (1, b)) => ty.compare(&a, &b),
        (a, b) => a.0.cmp(&b.0),
    });
    leaves.iter().try_for_each(|it| cx.lock(LockTag::Table(it.oid), mode))?;
    // `relation_excluded_by_constraints`, which by default looks only at partitions.
    let conjuncts = filter.map_or(&[][..], Scalar::conjuncts);
    if conjuncts.iter().any(|it| refutes(conjuncts, it)) {
        leaves.clear();
    }
    Ok(leaves)
}
