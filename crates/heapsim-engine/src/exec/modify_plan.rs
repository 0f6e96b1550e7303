//! Binding and planning INSERT, UPDATE and DELETE.

use super::trigger::has_events;
use std::sync::Arc;

use heapsim_scenario::{
    Assignment, ColumnSet, ConflictTarget, Delete, Expr, Frame, Insert, InsertSource, LockMode, Name,
    OnConflict, Operation, Position, Projection, Reply, ResultSet, Scalar, Scope, SelectItem, SqlError,
    SqlResult, TableRef, Update, Value,
};
use heapsim_storage::{Column, Cx, IndexState, Run, Table, is_system_column};

use super::select_plan::{SelectPlan, plan_select};
use super::trigger::{When, triggers_of};
use crate::nested::{Names, bind_now, with_inlined, with_names};
use crate::plan::{Outputs, ScanPlan, ScanRequest, implies, leaves_of, plan_scan};

/// Values for some columns, by position.
pub(super) type SetList = Vec<(usize, Scalar)>;

/// Where an INSERT's rows come from.
#[derive(Clone, Debug, Hash)]
pub(crate) enum Input {
    /// Each row has a value for each of the table's columns.
    Values(Vec<Vec<Scalar>>),
    /// A query, and each of the table's columns in terms of its outputs.
    Select(Arc<SelectPlan>, Vec<Scalar>),
    /// The rows that another plan sends to this partition.
    Routed,
}

#[derive(Clone, Debug, Hash)]
pub(crate) enum ModifyKind {
    Insert(Input),
    Update(Arc<ScanPlan>),
    Delete(Arc<ScanPlan>),
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct ConflictPlan {
    /// The positions of the unique indexes whose conflicts it handles.
    pub(crate) arbiters: Vec<usize>,
    pub(crate) names_arbiters: bool,
    pub(super) filter: Option<Scalar>,
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct ModifyPlan {
    pub(crate) table: Arc<Table>,
    pub(crate) alias: Option<Name>,
    pub(crate) kind: ModifyKind,
    /// The SET list of an UPDATE, or of ON CONFLICT, whose row has `excluded` after the table's.
    pub(crate) set: SetList,
    /// The columns that it assigns.
    pub(super) targets: ColumnSet,
    pub(crate) on_conflict: Option<ConflictPlan>,
    /// What the BEFORE UPDATE triggers assign, in order, over a row of `new` and then `old`.
    pub(super) triggers: Option<SetList>,
    pub(super) returning: Option<Projection>,
    /// Whether it fires a foreign key's triggers, or one that is more than a list of assignments.
    pub(super) has_events: bool,
    /// If it was given a partitioned table and may put a row into any partition, the insert for each.
    pub(super) routes: Vec<Arc<ModifyPlan>>,
}

/// What a SET list reads. A column set to itself is not read at all.
pub(super) fn set_inputs(set: &SetList) -> Outputs {
    let mut inputs = Outputs::default();
    for (column, value) in set {
        if !matches!(value, Scalar::Column(source, _) if source == column) {
            inputs.add(value, false);
        }
    }
    inputs
}

fn targets_of(set: &SetList) -> ColumnSet {
    set.iter().map(|(column, _)| *column).collect()
}

pub(crate) fn bind_default(scope: Scope<'_>, column: &Column) -> SqlResult<Scalar> {
    match &column.default {
        Some(default) => {
            scope.without_relations().bind_assignment(default, &column.name, column.ty, "DEFAULT expressions")
        }
        None => Ok(Scalar::Const(Value::Null, column.ty)),
    }
}

/// Refuses a value for a column that is `GENERATED ALWAYS`.
fn check_not_generated(column: &Column, is_update: bool) -> SqlResult<()> {
    if !column.is_always_generated {
        return Ok(());
    }
    let name = &column.name;
    let error = match is_update {
        true => SqlError::new(format!("column \"{name}\" can only be updated to DEFAULT")),
        false => SqlError::new(format!("cannot insert a non-DEFAULT value into column \"{name}\""))
            .with_hint("Use OVERRIDING SYSTEM VALUE to override."),
    };
    Err(error.with_detail(format!("Column \"{name}\" is an identity column defined as GENERATED ALWAYS.")))
}

fn bind_value(scope: Scope<'_>, column: &Column, value: &Expr, clause: &'static str) -> SqlResult<Scalar> {
    if *value == Expr::Default {
        bind_default(scope, column)
    } else {
        check_not_generated(column, clause == "UPDATE")?;
        scope.bind_assignment(value, &column.name, column.ty, clause)
    }
}

fn find_column(table: &Table, name: &str) -> SqlResult<usize> {
    let missing = || {
        SqlError::new(format!("column \"{name}\" of relation \"{}\" does not exist", table.name))
            .at(Position::column(name))
    };
    table.position_of(name).ok_or_else(missing)
}

/// The positions of the columns that an INSERT or COPY names.
pub(super) fn target_columns(table: &Table, names: &[Name]) -> SqlResult<Vec<usize>> {
    if names.is_empty() {
        return Ok(table.live_columns().collect());
    }
    let position = |(at, name): (usize, &Name)| match names[..at].contains(name) {
        true => Err(SqlError::new(format!("column \"{name}\" specified more than once"))
            .at(Position::RepeatedColumn(name.into()))),
        false => find_column(table, name),
    };
    names.iter().enumerate().map(position).collect()
}

fn check_width(given: usize, insert: &Insert, targets: usize) -> SqlResult<()> {
    match given.cmp(&targets) {
        std::cmp::Ordering::Greater => Err(SqlError::new("INSERT has more expressions than target columns")),
        std::cmp::Ordering::Less if !insert.columns.is_empty() => {
            Err(SqlError::new("INSERT has more target columns than expressions")
                .at(Position::column(&insert.columns[given])))
        }
        _ => Ok(()),
    }
}

/// A value for every column: `given` for those in `targets`, and defaults for the rest.
pub(super) fn full_row(
    scope: Scope<'_>,
    table: &Table,
    targets: &[usize],
    given: impl Fn(usize, &Column) -> SqlResult<Scalar>,
) -> SqlResult<Vec<Scalar>> {
    let value = |(position, column)| match targets.iter().position(|it| *it == position) {
        Some(at) => given(at, column),
        None => bind_default(scope, column),
    };
    table.columns.iter().enumerate().map(value).collect()
}

fn bind_set(table: &Table, scope: Scope<'_>, assignments: &[Assignment]) -> SqlResult<SetList> {
    let mut set = SetList::with_capacity(assignments.len());
    for Assignment { column: name, value } in assignments {
        if is_system_column(name) {
            return Err(SqlError::new(format!("cannot assign to system column \"{name}\""))
                .at(Position::column(name)));
        }
        let position = find_column(table, name)?;
        if set.iter().any(|(it, _)| *it == position) {
            return Err(SqlError::new(format!("multiple assignments to same column \"{name}\"")));
        }
        set.push((position, bind_value(scope, &table.columns[position], value, "UPDATE")?));
    }
    Ok(set)
}

fn find_arbiters(table: &Table, scope: Scope<'_>, conflict: &OnConflict) -> SqlResult<Vec<usize>> {
    let usable = table
        .indexes
        .iter()
        .enumerate()
        .filter(|(_, index)| index.unique && index.state >= IndexState::Ready);
    let (arbiters, otherwise): (Vec<_>, _) = match &conflict.target {
        ConflictTarget::Any if conflict.assignments.is_empty() => {
            return Ok(usable.map(|(at, _)| at).collect());
        }
        ConflictTarget::Any => {
            return Err(SqlError::new(
                "ON CONFLICT DO UPDATE requires inference specification or constraint name",
            )
            .with_hint("For example, ON CONFLICT (column_name)."));
        }
        ConflictTarget::Constraint(name) => (
            usable.filter(|(_, index)| index.name == *name && index.constraint.is_some()).collect(),
            format!("constraint \"{name}\" for table \"{}\" does not exist", table.name),
        ),
        ConflictTarget::Keys(keys, filter) => {
            let inlined = |key| table.indexes.iter().fold(key, |key, index| with_inlined(&key, &index.calls));
            let keys: Vec<_> = keys
                .iter()
                .map(|key| scope.bind(key, "index expressions").map(inlined))
                .collect::<SqlResult<_>>()?;
            let filter =
                filter.as_ref().map(|it| scope.bind_condition(it, "index predicates")).transpose()?;
            let given = filter.as_ref().map_or(&[][..], Scalar::conjuncts);
            let matching = usable.filter(|(_, index)| {
                index.state == IndexState::Valid
                    && index.keys().iter().all(|key| keys.contains(&key.value))
                    && keys.iter().all(|key| index.keys().iter().any(|it| it.value == *key))
                    && index.predicate.as_ref().is_none_or(|predicate| implies(given, predicate))
            });
            (
                matching.collect(),
                "there is no unique or exclusion constraint matching the ON CONFLICT specification".into(),
            )
        }
    };
    if arbiters.is_empty() {
        Err(SqlError::new(otherwise))
    } else {
        Ok(arbiters.into_iter().map(|(at, _)| at).collect())
    }
}

impl ModifyPlan {
    /// Sends the rows of RETURNING, if there is one.
    pub(super) fn reply(&self, cx: &mut Cx<'_>, rows: Vec<Vec<Value>>) {
        if let Some(returning) = &self.returning {
            cx.reply(Reply::Rows(ResultSet { columns: returning.columns.clone(), rows }));
        }
    }

    fn new(
        names: &Names<'_>,
        table: Arc<Table>,
        target: &TableRef,
        kind: ModifyKind,
        returning: &[SelectItem],
    ) -> SqlResult<Self> {
        let scope = [(target.exposed_name(), &table.scope[..])];
        let returning = (!returning.is_empty())
            .then(|| Scope::of(&scope).within(names).bind_projection(returning, "RETURNING"))
            .transpose()?;
        if table.is_toast {
            return Err(SqlError::new(format!("cannot change TOAST relation \"{}\"", table.name)));
        }
        let has_events = has_events(names.catalog, names.backend, &table);
        let mut plan = Self {
            table,
            alias: target.alias.clone(),
            kind,
            set: SetList::new(),
            targets: ColumnSet::EMPTY,
            on_conflict: None,
            triggers: None,
            returning,
            has_events,
            routes: Vec::new(),
        };
        if !matches!(plan.kind, ModifyKind::Insert(_)) {
            plan.bind_triggers(names)?;
        }
        Ok(plan)
    }

    pub(super) fn operation(&self) -> Operation {
        match self.kind {
            ModifyKind::Insert(_) => Operation::Insert,
            ModifyKind::Update(_) => Operation::Update,
            ModifyKind::Delete(_) => Operation::Delete,
        }
    }

    /// Notes the triggers that come before a row is changed, which have it locked first.
    fn bind_triggers(&mut self, names: &Names<'_>) -> SqlResult<()> {
        let operation =
            if let ModifyKind::Delete(_) = self.kind { Operation::Delete } else { Operation::Update };
        let assignments =
            if operation == Operation::Update { bind_assignments(names, &self.table)? } else { None };
        self.triggers = assignments
            .or(triggers_of(&self.table, operation, When::BeforeRow).next().map(|_| SetList::new()));
        Ok(())
    }

    fn bind_conflict(&mut self, names: &Names<'_>, insert: &Insert) -> SqlResult<()> {
        let (Some(conflict), table) = (&insert.on_conflict, self.table.clone()) else { return Ok(()) };
        let relations = [
            (insert.table.exposed_name(), &table.scope[..]),
            ("excluded", &table.scope[..table.columns.len()]),
        ];
        let (arbiters, scope) = (
            find_arbiters(&table, Scope::of(&relations[..1]).within(names), conflict)?,
            Scope::of(&relations).within(names),
        );
        self.set = bind_set(&table, scope, &conflict.assignments)?;
        self.targets = targets_of(&self.set);
        let filter = conflict.filter.as_ref().map(|it| scope.bind_condition(it, "WHERE")).transpose()?;
        self.on_conflict =
            Some(ConflictPlan { arbiters, names_arbiters: conflict.target != ConflictTarget::Any, filter });
        if self.set.is_empty() { Ok(()) } else { self.bind_triggers(names) }
    }
}

fn bind_assignments(names: &Names<'_>, table: &Table) -> SqlResult<Option<SetList>> {
    let columns = &table.scope[..table.columns.len()];
    let scope = [("new", columns), ("old", columns)];
    let Some(assignments) = names.catalog.trigger_assignments(names.backend, table) else { return Ok(None) };
    let bound = assignments.iter().map(|Assignment { column, value }| {
        let position = table.position_of(column);
        let position =
            position.ok_or_else(|| SqlError::new(format!("record \"new\" has no field \"{column}\"")))?;
        Ok((
            position,
            Scope::of(&scope).within(names).bind_assignment(
                value,
                column,
                table.columns[position].ty,
                "UPDATE",
            )?,
        ))
    });
    // PL/pgSQL finds such mistakes only when a row reaches the trigger, and words them in its own way.
    let refuse = |error: SqlError| SqlError::unsupported(format!("a trigger function that fails: {error}"));
    Ok(Some(bound.collect::<SqlResult<_>>().map_err(refuse)?))
}

fn bind_values(
    scope: Scope<'_>,
    table: &Table,
    insert: &Insert,
    targets: &[usize],
    rows: &[Vec<Expr>],
) -> SqlResult<Input> {
    let bind_row = |row: &Vec<Expr>| {
        if row.len() != rows[0].len() {
            return Err(SqlError::new("VALUES lists must all be the same length"));
        }
        check_width(row.len(), insert, targets.len())?;
        full_row(scope, table, &targets[..row.len()], |at, column| {
            bind_value(scope, column, &row[at], "VALUES")
        })
    };
    Ok(Input::Values(rows.iter().map(bind_row).collect::<SqlResult<_>>()?))
}

/// The plans for the rows that come to each partition of `table`.
fn plan_routes(
    cx: &mut Cx<'_>,
    table: &Table,
    frame: &Frame,
    plan: impl Fn(&Names<'_>, Arc<Table>) -> SqlResult<ModifyPlan>,
) -> Run<Vec<Arc<ModifyPlan>>> {
    if table.partition_key.is_none() {
        return Ok(Vec::new());
    }
    let leaves = leaves_of(cx, table, None, LockMode::RowExclusive)?;
    with_names(cx, frame, |names| leaves.into_iter().map(|leaf| plan(names, leaf).map(Arc::new)).collect())
}

pub(super) fn plan_insert(cx: &mut Cx<'_>, insert: &Insert, frame: &Frame) -> Run<ModifyPlan> {
    let table = cx.open_table(&insert.table.name, LockMode::RowExclusive)?;
    let targets = target_columns(&table, &insert.columns)?;
    let input = match &insert.source {
        InsertSource::Values(rows) => with_names(cx, frame, |names| {
            bind_values(Scope::default().within(names), &table, insert, &targets, rows)
        })?,
        InsertSource::Select(query) => {
            let wanted: Vec<_> =
                targets.iter().map(|&at| (table.columns[at].name.as_str(), table.columns[at].ty)).collect();
            let plan = plan_select(cx, query, frame, &wanted)?;
            let given = plan.select.projection.columns.len();
            check_width(given, insert, targets.len())?;
            let output = |at, column: &Column| {
                check_not_generated(column, false).map(|()| Scalar::Column(at, column.ty))
            };
            Input::Select(
                plan,
                bind_now(cx, frame, |scope| full_row(scope, &table, &targets[..given], output))?,
            )
        }
    };
    let plan = |names: &Names<'_>, table, input| {
        let mut plan =
            ModifyPlan::new(names, table, &insert.table, ModifyKind::Insert(input), &insert.returning)?;
        plan.bind_conflict(names, insert).map(|()| plan)
    };
    let routes = plan_routes(cx, &table, frame, |names, leaf| plan(names, leaf, Input::Routed))?;
    Ok(ModifyPlan { routes, ..with_names(cx, frame, |names| plan(names, table, input))? })
}

/// Plans an UPDATE, or without a SET list a DELETE, of its table or of each partition that it has to go through.
fn plan_change(
    cx: &mut Cx<'_>,
    target: &TableRef,
    filter: Option<&Expr>,
    set: Option<&[Assignment]>,
    returning: &[SelectItem],
    frame: &Frame,
) -> Run<Vec<ModifyPlan>> {
    let table = cx.open_table(&target.name, LockMode::RowExclusive)?;
    let relations = [(target.exposed_name(), &table.scope[..])];
    let (filter, list) = with_names(cx, frame, |names| {
        let scope = Scope::of(&relations).within(names);
        Ok((
            filter.map(|it| scope.bind_condition(it, "WHERE")).transpose()?,
            bind_set(&table, scope, set.unwrap_or_default())?,
        ))
    })?;
    let mut outputs = set_inputs(&list);
    outputs.columns.insert(table.ctid_position());
    let mut tables = leaves_of(cx, &table, filter.as_ref(), LockMode::RowExclusive)?;
    let mut routes = Vec::new();
    // A trigger can set the key too.
    let has_triggers =
        set.is_some() && tables.iter().any(|it| !it.triggers.is_empty() || !it.extras.triggers.is_empty());
    if table.partition_key.is_some_and(|key| has_triggers || targets_of(&list).contains(key)) {
        routes = plan_routes(cx, &table, frame, |names, leaf| {
            ModifyPlan::new(names, leaf, target, ModifyKind::Insert(Input::Routed), returning)
        })?;
    }
    if tables.is_empty() {
        tables.push(table);
    }
    let mut plans = Vec::with_capacity(tables.len());
    for table in tables {
        let request = ScanRequest {
            table: table.clone(),
            alias: target.alias.clone(),
            filter: filter.clone(),
            outputs,
            order: &[],
            can_sort: true,
        };
        let scan = plan_scan(cx, request)?.into();
        let kind = if set.is_some() { ModifyKind::Update(scan) } else { ModifyKind::Delete(scan) };
        let plan = with_names(cx, frame, |names| ModifyPlan::new(names, table, target, kind, returning))?;
        plans.push(ModifyPlan {
            targets: targets_of(&list),
            set: list.clone(),
            routes: routes.clone(),
            ..plan
        });
    }
    Ok(plans)
}

pub(super) fn plan_update(cx: &mut Cx<'_>, update: &Update, frame: &Frame) -> Run<Vec<ModifyPlan>> {
    plan_change(
        cx,
        &update.table,
        update.filter.as_ref(),
        Some(&update.assignments),
        &update.returning,
        frame,
    )
}

pub(super) fn plan_delete(cx: &mut Cx<'_>, delete: &Delete, frame: &Frame) -> Run<Vec<ModifyPlan>> {
    plan_change(cx, &delete.table, delete.filter.as_ref(), None, &delete.returning, frame)
}
