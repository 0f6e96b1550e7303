//! Planning the scan of a table. There is no cost model: [`choice`] ranks the kinds of scan.

mod bitmap_path;
mod choice;
mod explain;
mod implication;
mod index_clause;
mod index_path;
mod key_test;
mod min_max;
mod prune;
mod quals;
mod tid_path;

use std::sync::Arc;

use heapsim_page::ItemPointer;
use heapsim_scenario::{ColumnSet, Name, Scalar, SortKey, SqlResult};
use heapsim_storage::{Cx, IndexState, Table};
use smallvec::SmallVec;

pub(crate) use self::bitmap_path::BitmapPath;
use self::choice::choose_path;
pub(crate) use self::choice::has_choice;
pub(crate) use self::explain::{Actual, check_explainable, explain, only_scan};
pub(crate) use self::implication::implies;
pub(crate) use self::index_path::IndexPath;
pub(crate) use self::min_max::plan_min_max;
pub(crate) use self::prune::leaves_of;
pub(crate) use self::quals::Quals;
use self::quals::test_rank;
pub(crate) use self::tid_path::TidRange;
use crate::nested::with_inlined;

#[derive(Clone, Debug, Hash)]
pub(crate) enum Access {
    /// The WHERE clause is never true.
    Nothing,
    Sequential,
    /// These TIDs, in order, one of which each of these conditions names.
    Tids(Vec<ItemPointer>, Vec<Scalar>),
    TidRange(TidRange),
    Index(IndexPath),
    IndexOnly(IndexPath),
    Bitmap(BitmapPath),
}

impl Access {
    /// The indexes that it reads, in order.
    pub(crate) fn paths(&self) -> Vec<&IndexPath> {
        match self {
            Self::Nothing | Self::Sequential | Self::Tids(..) | Self::TidRange(_) => Vec::new(),
            Self::Index(path) | Self::IndexOnly(path) => vec![path],
            Self::Bitmap(path) => path.leaves(),
        }
    }
}

/// How one table is read.
#[derive(Clone, Debug, Hash)]
pub(crate) struct ScanPlan {
    pub(crate) table: Arc<Table>,
    pub(crate) alias: Option<Name>,
    pub(crate) access: Access,
    /// Whether the settings forbid this kind of scan, as they do every other that would serve.
    is_disabled: bool,
    /// The part of the WHERE clause that is tested once, before anything is read.
    pub(crate) one_time: Vec<Scalar>,
    /// The rest. Those conjuncts that depend only on the row's values and TID come first.
    pub(crate) conjuncts: Vec<Scalar>,
    /// How many those are. An observer is told of every row that passes them.
    pub(crate) plain_count: usize,
    /// Their positions, in the order in which they are tested.
    pub(crate) test_order: SmallVec<[usize; 4]>,
    /// The positions of the conjuncts that the access method sees to.
    pub(crate) covered: ColumnSet,
    /// The constants among the conjuncts that stand for a stable expression, each with that expression.
    runtime_keys: Vec<(Scalar, Scalar)>,
    pub(crate) outputs: Outputs,
    /// The order that was asked for, without the keys that decide nothing.
    pub(crate) order: Vec<SortKey>,
    /// By how many of its leading keys the rows come out sorted.
    pub(crate) presorted: usize,
}

impl ScanPlan {
    /// The conjuncts that the access method does not see to, with their positions.
    pub(crate) fn filter(&self) -> impl Iterator<Item = (usize, &Scalar)> {
        self.conjuncts.iter().enumerate().filter(|(position, _)| !self.covered.contains(*position))
    }

    pub(crate) fn filter_columns(&self) -> ColumnSet {
        self.filter().fold(ColumnSet::EMPTY, |all, (_, conjunct)| all | conjunct.columns())
    }

    pub(crate) fn is_ordered(&self) -> bool {
        self.presorted == self.order.len()
    }

    pub(crate) fn is_disabled(&self) -> bool {
        self.is_disabled
    }
}

/// What the rest of a statement takes from a scan's rows.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub(crate) struct Outputs {
    pub(crate) columns: ColumnSet,
    /// Those of them whose contents it reads. PostgreSQL leaves the others in the TOAST table.
    pub(crate) detoasted: ColumnSet,
    /// Whether it asks how any of them is stored.
    pub(crate) has_forms: bool,
}

impl Outputs {
    /// Adds the inputs of `value`, whose own contents may be read or only passed on.
    pub(crate) fn add(&mut self, value: &Scalar, is_read: bool) {
        self.columns |= value.columns();
        self.detoasted |= if is_read { value.read_columns() } else { value.detoasted_columns() };
        self.has_forms |= value.any(&|it| matches!(it, Scalar::Stored(..)));
    }

    pub(crate) fn untouched(self) -> ColumnSet {
        self.columns - self.detoasted
    }
}

/// What a statement wants of a scan.
#[derive(Clone)]
pub(crate) struct ScanRequest<'a> {
    pub(crate) table: Arc<Table>,
    pub(crate) alias: Option<Name>,
    pub(crate) filter: Option<Scalar>,
    pub(crate) outputs: Outputs,
    pub(crate) order: &'a [SortKey],
    /// Whether the rows will be sorted if they come in another order. If not, any scan that has the order is better
    /// than one that lacks it.
    pub(crate) can_sort: bool,
}

pub(crate) fn plan_scan(cx: &mut Cx<'_>, request: ScanRequest<'_>) -> SqlResult<ScanPlan> {
    let ScanRequest { table, alias, filter, mut outputs, order, can_sort } = request;
    let usable = table.indexes.iter().filter(|it| it.state == IndexState::Valid && !it.calls.is_empty());
    let filter = usable.fold(filter, |filter, index| filter.map(|it| with_inlined(&it, &index.calls)));
    let mut quals = Quals::new(filter, Some(&table))?;
    let runtime_keys = quals.evaluate_runtime_keys(cx, &table)?;
    let order = quals.without_redundant_keys(order);
    let Quals { is_never_true, one_time, mut conjuncts } = quals;
    let is_plain =
        |it: &Scalar| it.is_pure() && it.columns().iter().all(|column| column <= table.ctid_position());
    conjuncts.sort_by_key(|conjunct| !is_plain(conjunct));
    let plain_count = conjuncts.iter().filter(|conjunct| is_plain(conjunct)).count();
    conjuncts[plain_count..].iter().for_each(|conjunct| outputs.add(conjunct, true));
    let mut test_order: SmallVec<_> = (0..plain_count).collect();
    test_order.sort_by_key(|&position| test_rank(&conjuncts[position]));
    let mut plan = ScanPlan {
        table,
        alias,
        access: Access::Nothing,
        is_disabled: false,
        one_time,
        conjuncts,
        plain_count,
        test_order,
        covered: ColumnSet::EMPTY,
        runtime_keys,
        outputs,
        order,
        presorted: 0,
    };
    if !is_never_true {
        let path = choose_path(cx, &plan, can_sort);
        (plan.access, plan.covered) = (path.access, path.covered);
        (plan.is_disabled, plan.presorted) = (path.is_disabled, path.presorted);
    }
    Ok(plan)
}
