//! Binding and planning a query.

use std::sync::Arc;

use heapsim_scenario::{
    AggregateFunction, BoundSelect, Frame, Grouping, LockMode, Parameter, RowLockMode, Scalar, Scope, Select,
    SortKey, Source, SqlError, SqlResult, StoredProperty, Type, WaitPolicy,
};
use heapsim_storage::{Cx, IndexState, LockTag, Run, Table};

use super::from::{Callee, FromCall, bind_from, reads_one_table};
use super::stored_form::{hands_on_tuples, project_forms};
use crate::inspect::check_relation_literals;
use crate::nested::with_names;
use crate::plan::{Outputs, Quals, ScanPlan, ScanRequest, leaves_of, plan_min_max, plan_scan};

#[derive(Clone, Debug, Hash)]
pub(crate) enum SourcePlan {
    Table(Arc<ScanPlan>),
    /// For each aggregate, a scan whose first row has its result.
    Extremes(Vec<Arc<ScanPlan>>),
    /// Without calls there is one row, which has no columns.
    Calls(Vec<FromCall>, Quals),
    /// The scans of two or more partitions.
    Append(Vec<Arc<ScanPlan>>),
}

/// How rows are grouped, if they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Aggregation {
    /// All in one.
    Plain,
    /// All are read before the first group is returned.
    Hashed,
    /// They come group by group, and each is returned when the next starts.
    Sorted,
    /// The same for `DISTINCT`, which returns each group as it starts.
    Unique,
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct SelectPlan {
    pub(crate) source: SourcePlan,
    /// The source has taken the filter out of this.
    pub(crate) select: BoundSelect,
    pub(crate) aggregation: Aggregation,
    /// By how many leading keys of ORDER BY the rows are sorted already.
    pub(crate) presorted: usize,
    /// `enable_sort`
    pub(crate) allows_sort: bool,
    pub(crate) locking: Option<(RowLockMode, WaitPolicy)>,
    /// For an INSERT, the outputs that may be copies of stored values. Their forms follow all outputs, in this order,
    /// and after those may come the layout of the whole tuple.
    pub(super) copied: Vec<usize>,
}

impl SelectPlan {
    pub(crate) fn input_names(&self) -> Vec<&str> {
        match &self.source {
            SourcePlan::Table(scan) => scan.table.column_names(),
            SourcePlan::Extremes(scans) | SourcePlan::Append(scans) => scans[0].table.column_names(),
            SourcePlan::Calls(calls, _) => {
                calls.iter().flat_map(|call| &call.columns).map(|it| it.name.as_str()).collect()
            }
        }
    }

    pub(super) fn scans(&self) -> &[Arc<ScanPlan>] {
        match &self.source {
            SourcePlan::Table(scan) => std::slice::from_ref(scan),
            SourcePlan::Extremes(scans) | SourcePlan::Append(scans) => scans,
            SourcePlan::Calls(..) => &[],
        }
    }

    fn new(cx: &Cx<'_>, source: SourcePlan, select: BoundSelect) -> Self {
        let has_keys = select.grouping.as_ref().is_some_and(|it| !it.keys.is_empty());
        Self {
            source,
            select,
            aggregation: if has_keys { Aggregation::Hashed } else { Aggregation::Plain },
            presorted: 0,
            allows_sort: cx.session.settings.is_on(Parameter::EnableSort),
            locking: None,
            copied: Vec::new(),
        }
    }
}

fn check_literals(cx: &Cx<'_>, select: &BoundSelect) -> SqlResult<()> {
    select.projection.values.iter().chain(&select.filter).try_for_each(|it| check_relation_literals(cx, it))
}

/// Has the WHERE clause test those conjuncts of HAVING that need no aggregate.
fn push_down_having(select: &mut BoundSelect) {
    let Some(Grouping { keys, having: having @ Some(_), .. }) = &mut select.grouping else { return };
    let all_of = |mut all: Vec<Scalar>| if all.len() > 1 { Some(Scalar::And(all)) } else { all.pop() };
    let needs_only_keys = |it: &Scalar| it.is_pure() && it.columns().iter().all(|at| at < keys.len());
    let (movable, kept): (Vec<_>, _) =
        having.iter().flat_map(Scalar::conjuncts).cloned().partition(needs_only_keys);
    let key = |part: &Scalar| if let Scalar::Column(at, _) = part { Some(keys[*at].clone()) } else { None };
    let tested = select.filter.iter().flat_map(Scalar::conjuncts).cloned();
    select.filter = all_of(tested.chain(movable.iter().map(|it| it.replace(&key))).collect());
    // Without keys there is a group even of no rows, so HAVING is still needed.
    if !keys.is_empty() {
        *having = all_of(kept);
    }
}

fn plan_over_calls(
    cx: &mut Cx<'_>,
    query: &Select,
    frame: &Frame,
    targets: &[(&str, Type)],
) -> Run<SelectPlan> {
    let (calls, mut select) = with_names(cx, frame, |names| bind_from(names, query, targets))?;
    if query.locking.is_some() && query.with.is_empty() && !calls.is_empty() {
        return Err(SqlError::unsupported("row locks on a join, a function or a view").into());
    }
    for call in
        calls.iter().filter(|it| !matches!(it.callee, Callee::Builtin(function) if function.takes_text()))
    {
        call.args.iter().try_for_each(|arg| check_relation_literals(cx, arg))?;
    }
    check_literals(cx, &select)?;
    push_down_having(&mut select);
    let quals = Quals::new(select.filter.take(), None)?;
    if select.grouping.is_none() {
        select.order = quals.without_redundant_keys(&select.order);
    }
    Ok(SelectPlan::new(cx, SourcePlan::Calls(calls, quals), select))
}

/// What `select` takes from its table's rows. Unless they are `for_insert`, its results are sent, and so read.
fn outputs_of(select: &BoundSelect, for_insert: bool) -> Outputs {
    let mut outputs = Outputs::default();
    if let Some(Grouping { keys, aggregates, .. }) = &select.grouping {
        keys.iter().for_each(|key| outputs.add(key, true));
        for aggregate in aggregates {
            let reads = aggregate.function != AggregateFunction::Count || aggregate.distinct;
            aggregate.inputs().for_each(|input| outputs.add(input, reads));
        }
    } else {
        select.order.iter().for_each(|key| outputs.add(&key.value, true));
        select.projection.values.iter().for_each(|value| outputs.add(value, !for_insert));
    }
    Outputs { columns: select.inputs(), ..outputs }
}

fn ascending(value: &Scalar) -> SortKey {
    SortKey { value: value.clone(), descending: false, nulls_first: false }
}

/// Plans a query whose rows all go into one group.
fn plan_one_group(cx: &mut Cx<'_>, request: &ScanRequest<'_>, grouping: &Grouping) -> SqlResult<SourcePlan> {
    let distinct = grouping.aggregates.iter().find(|it| it.distinct);
    let order: Vec<_> = distinct.iter().flat_map(|it| &it.args).map(ascending).collect();
    let whole = plan_scan(cx, ScanRequest { order: &order, ..request.clone() })?;
    Ok(match plan_min_max(cx, request, &grouping.aggregates, &whole)? {
        Some(scans) => SourcePlan::Extremes(scans),
        None => SourcePlan::Table(whole.into()),
    })
}

/// A scan that gives the rows group by group, and the groups in `order`. It is used only if the settings stand in the
/// way of a sequential scan and a sort.
fn plan_sorted_groups(
    cx: &mut Cx<'_>,
    request: &ScanRequest<'_>,
    keys: &[Scalar],
    order: &[SortKey],
) -> SqlResult<Option<ScanPlan>> {
    let [allows_sort, allows_sequential] =
        [Parameter::EnableSort, Parameter::EnableSeqScan].map(|it| cx.session.settings.is_on(it));
    if allows_sort && allows_sequential {
        return Ok(None);
    }
    let of_input = |key: &SortKey| {
        let Scalar::Column(at, _) = key.value else { return None };
        Some(SortKey { value: keys.get(at)?.clone(), ..key.clone() })
    };
    let mut wanted: Vec<_> = order.iter().map_while(of_input).collect();
    let is_enough = wanted.len() == order.len();
    let forbids_hashing = !allows_sort && !wanted.is_empty();
    wanted.extend(keys.iter().map(ascending));
    let scan = plan_scan(cx, ScanRequest { order: &wanted, can_sort: forbids_hashing, ..request.clone() })?;
    match scan {
        _ if scan.is_disabled() => Ok(None),
        _ if scan.is_ordered() && is_enough => Ok(Some(scan)),
        _ if scan.presorted > 0 && forbids_hashing => {
            Err(SqlError::unsupported("an incremental sort before or after grouping; set enable_sort = on"))
        }
        _ => Ok(None),
    }
}

fn plan_over_table(
    cx: &mut Cx<'_>,
    query: &Select,
    mut select: BoundSelect,
    request: ScanRequest<'_>,
) -> SqlResult<SelectPlan> {
    let Some(grouping) = &select.grouping else {
        let scan = plan_scan(cx, ScanRequest { order: &select.order, ..request })?;
        select.order.clone_from(&scan.order);
        let presorted = scan.presorted;
        return Ok(SelectPlan { presorted, ..SelectPlan::new(cx, SourcePlan::Table(scan.into()), select) });
    };
    if grouping.keys.is_empty() {
        let source = plan_one_group(cx, &request, grouping)?;
        return Ok(SelectPlan::new(cx, source, select));
    }
    let Some(scan) = plan_sorted_groups(cx, &request, &grouping.keys, &select.order)? else {
        let source = SourcePlan::Table(plan_scan(cx, request)?.into());
        return Ok(SelectPlan::new(cx, source, select));
    };
    Ok(SelectPlan {
        aggregation: if query.distinct { Aggregation::Unique } else { Aggregation::Sorted },
        presorted: select.order.len(),
        ..SelectPlan::new(cx, SourcePlan::Table(scan.into()), select)
    })
}

fn plan_append(
    cx: &mut Cx<'_>,
    query: &Select,
    mut select: BoundSelect,
    tables: Vec<Arc<Table>>,
) -> SqlResult<SelectPlan> {
    let (mut outputs, filter) = (outputs_of(&select, false), select.filter.take());
    if query.locking.is_some() {
        outputs.columns |= [tables[0].ctid_position(), tables[0].scope.len() - 1].into_iter().collect();
    }
    let plan = |table| {
        plan_scan(
            cx,
            ScanRequest { table, alias: None, filter: filter.clone(), outputs, order: &[], can_sort: true },
        )
        .map(Arc::new)
    };
    let scans = tables.into_iter().map(plan).collect::<SqlResult<_>>()?;
    Ok(SelectPlan { locking: query.locking, ..SelectPlan::new(cx, SourcePlan::Append(scans), select) })
}

/// Locks a query's table and plans it. For an INSERT, its outputs are made to fit `targets`.
pub(crate) fn plan_select(
    cx: &mut Cx<'_>,
    query: &Select,
    frame: &Frame,
    targets: &[(&str, Type)],
) -> Run<Arc<SelectPlan>> {
    let from = match &query.from {
        Some(Source::Table(from))
            if with_names(cx, frame, |names| Ok(reads_one_table(names, query, &from.name)))? =>
        {
            from
        }
        _ => return Ok(plan_over_calls(cx, query, frame, targets)?.into()),
    };
    let mode = if query.locking.is_some() { LockMode::RowShare } else { LockMode::AccessShare };
    let table = cx.open_table(&from.name, mode)?;
    let scope = [(from.exposed_name(), &table.scope[..])];
    let mut select =
        with_names(cx, frame, |names| Scope::of(&scope).within(names).bind_select(query, targets))?;
    check_literals(cx, &select)?;
    push_down_having(&mut select);
    let mut tables = leaves_of(cx, &table, select.filter.as_ref(), mode)?;
    // `get_relation_info` locks every index, and so waits for a REINDEX of any.
    for index in
        tables.iter().chain([&table]).flat_map(|it| &it.indexes).filter(|it| it.state > IndexState::Dead)
    {
        cx.lock(LockTag::Table(index.oid), mode)?;
    }
    if tables.len() > 1 {
        return Ok(plan_append(cx, query, select, tables)?.into());
    }
    let table = tables.pop().unwrap_or(table);
    let copies_tuples = query.locking.is_none() && hands_on_tuples(&select, &table, targets);
    let copied = if targets.is_empty() { Vec::new() } else { project_forms(&mut select) };
    if copies_tuples {
        select.projection.values.push(Scalar::Stored(StoredProperty::Layout, 0));
    }
    let mut outputs = outputs_of(&select, !targets.is_empty());
    if query.locking.is_some() {
        outputs.columns.insert(table.ctid_position());
    }
    let (alias, filter) = (from.alias.clone(), select.filter.take());
    let request = ScanRequest { table, alias, filter, outputs, order: &[], can_sort: true };
    Ok(SelectPlan { locking: query.locking, copied, ..plan_over_table(cx, query, select, request)? }.into())
}
