//! Looking for a form of a small case that isolationtester can run on a stock server.
//!
//! A paused query becomes a cursor, and a paused write an open transaction. Neither stops at quite the same
//! place, and rows sized for one block size fill another differently. So this tries the rewriting many times,
//! with small random changes to the data and to which rows are written.

use heapsim_page::BlockSize;
use heapsim_scenario::{
    BinaryOp, Call, CompareOp, CreateTable, Expr, FunctionRef, Insert, InsertSource, Literal, Name, Query,
    Select, SelectItem, Source, Statement, Step, StepId, TableRef, Vacuum,
};

use super::simplify::edit_statements;
use crate::{Case, Choices, Move, Seeded, Until};

/// How many variations are tried for each goal.
const ATTEMPTS: u64 = 1200;

const CURSOR: &str = "paused";

fn fetch(cursor: &str, count: Option<u32>) -> Statement {
    Statement::Fetch { cursor: cursor.into(), count: count.map(u64::from), discard: false }
}

/// A query over the same rows that returns each as it is found.
fn streaming(query: &Select) -> Box<Select> {
    let mut query = Select { limit: None, ..query.clone() };
    for item in &mut query.items {
        if matches!(item, SelectItem::Expr(Expr::Call(call), _) if call.star) {
            let numbering = Call { name: "row_number".into(), over: true, ..Call::default() };
            *item = SelectItem::Expr(Expr::Call(Box::new(numbering)), None);
        }
    }
    Box::new(query)
}

/// What to send in place of a step with `pauses`: one list for each of its moves.
fn stand_ins(
    query: &Query,
    pauses: usize,
    in_transaction: bool,
    choices: &mut dyn Choices,
) -> Vec<Vec<Query>> {
    let mut parts = vec![Vec::new(); pauses + 1];
    let mut fetches = |parts: &mut [Vec<Statement>], cursor: &str| {
        parts[..pauses].iter_mut().for_each(|part| part.push(fetch(cursor, Some(choices.scaled(16)))));
        parts[pauses].push(fetch(cursor, None));
    };
    let needs_transaction = match &*query.statements {
        _ if pauses == 0 => return vec![vec![query.clone()]],
        [Statement::Select(select)] if select.locking.is_none() => {
            parts[0].push(Statement::Declare {
                cursor: CURSOR.into(),
                query: streaming(select),
                scroll: None,
            });
            fetches(&mut parts, CURSOR);
            parts[pauses].push(Statement::Close(Some(CURSOR.into())));
            true
        }
        [Statement::Fetch { cursor, .. }] => {
            fetches(&mut parts, cursor);
            false
        }
        statements => {
            parts[choices.below(pauses as u32 + 1) as usize].extend_from_slice(statements);
            !matches!(
                statements,
                [
                    Statement::Vacuum(_)
                        | Statement::Server(_)
                        | Statement::CreateIndex(_)
                        | Statement::Begin(_),
                    ..
                ]
            )
        }
    };
    if needs_transaction && !in_transaction {
        // A statement that was paused early may only have been holding its snapshot.
        let isolation = parts[0].is_empty().then_some(heapsim_scenario::Isolation::RepeatableRead);
        parts[0].insert(0, Statement::Begin(isolation));
        parts[0].extend(isolation.map(|_| crate::generate::take_xid()));
        parts[pauses].push(Statement::Commit);
    }
    parts.into_iter().map(|part| part.into_iter().map(|it| Query::from([it])).collect()).collect()
}

fn without_pauses(case: &Case, choices: &mut dyn Choices) -> Case {
    let is_pause = |turn: &&Move| matches!(turn.until, Until::Point(..));
    let schedule = case.schedule.as_deref().unwrap_or_default();
    let mut pending: Vec<Vec<(usize, Vec<Query>)>> = Vec::new();
    for (session, it) in case.spec.sessions.iter().enumerate() {
        let (mut parts, mut in_transaction) = (Vec::new(), false);
        for (step, Step { query, .. }) in it.steps.iter().enumerate() {
            let pauses =
                schedule.iter().filter(is_pause).filter(|it| it.step == StepId { session, step }).count();
            parts.extend(
                stand_ins(query, pauses, in_transaction, choices).into_iter().map(|part| (step, part)),
            );
            in_transaction =
                query.statements.iter().fold(in_transaction, |is_open, statement| match statement {
                    Statement::Begin(_) => true,
                    Statement::Commit | Statement::Rollback => false,
                    _ => is_open,
                });
        }
        pending.push(parts);
    }

    let (mut spec, mut moves) = (case.spec.clone(), Vec::new());
    spec.sessions.iter_mut().for_each(|session| session.steps.clear());
    let rest = case.spec.step_ids().map(|step| Move { step, until: Until::End });
    for turn in schedule.iter().copied().chain(rest) {
        let (session, parts) = (turn.step.session, &mut pending[turn.step.session]);
        let earlier = parts.partition_point(|(step, _)| *step < turn.step.step);
        let through = parts.partition_point(|(step, _)| *step <= turn.step.step);
        let due = if is_pause(&&turn) { through.min(earlier + 1) } else { through };
        for query in parts.drain(..due).flat_map(|(_, queries)| queries) {
            let steps = &mut spec.sessions[session].steps;
            moves.push(Move { step: StepId { session, step: steps.len() }, until: Until::End });
            steps.push(Step { name: Name::new(), query });
        }
    }
    Case { spec, schedule: Some(moves), ..case.clone() }
}

/// Applies `scale` to the count of each `repeat` in `expr`.
fn scale_lengths(expr: &mut Expr, scale: &impl Fn(i64) -> i64) {
    match expr {
        Expr::Call(call) => match (call.name.as_str(), &mut call.args[..]) {
            ("repeat", [_, Expr::Literal(Literal::Int(count))]) => *count = scale(*count),
            (_, args) => args.iter_mut().for_each(|arg| scale_lengths(arg, scale)),
        },
        Expr::Binary(_, left, right) => [left, right].into_iter().for_each(|it| scale_lengths(it, scale)),
        Expr::Between { low, high, .. } => [low, high].into_iter().for_each(|it| scale_lengths(it, scale)),
        Expr::In { list, .. } => list.iter_mut().for_each(|it| scale_lengths(it, scale)),
        _ => {}
    }
}

fn expressions(statement: &mut Statement) -> Vec<&mut Expr> {
    fn of_select(select: &mut Select) -> Vec<&mut Expr> {
        let items = select
            .items
            .iter_mut()
            .filter_map(|it| if let SelectItem::Expr(expr, _) = it { Some(expr) } else { None });
        items.chain(&mut select.filter).collect()
    }
    match statement {
        Statement::Select(select) | Statement::Declare { query: select, .. } => of_select(select),
        Statement::Insert(insert) => match &mut insert.source {
            InsertSource::Values(rows) => rows.iter_mut().flatten().collect(),
            InsertSource::Select(select) => of_select(select),
        },
        Statement::Update(update) => {
            update.assignments.iter_mut().map(|it| &mut it.value).chain(&mut update.filter).collect()
        }
        Statement::Delete(delete) => delete.filter.iter_mut().collect(),
        _ => Vec::new(),
    }
}

/// Moves a case to 8 kB, with its long values in proportion.
fn resize(case: &mut Case, choices: &mut dyn Choices) {
    let (from, to) = (case.block_size.bytes() as i64, BlockSize::default().bytes() as i64);
    // A row's fixed part counts for less in a larger block.
    let overhead = i64::from(choices.below(60));
    let scale = |length: i64| ((length + overhead) * to / from - overhead).max(1);
    edit_statements(case, |all| {
        all.iter_mut().flat_map(expressions).for_each(|it| scale_lengths(it, &scale))
    });
    case.block_size = BlockSize::default();
}

fn series_end(statement: &mut Statement) -> Option<&mut i64> {
    let Statement::Insert(insert) = statement else { return None };
    let InsertSource::Select(select) = &mut insert.source else { return None };
    let Some(Source::Functions(functions)) = &mut select.from else { return None };
    if let [_, Expr::Literal(Literal::Int(end))] = &mut functions.first_mut()?.args[..] {
        Some(end)
    } else {
        None
    }
}

/// Inserts `count` rows that come before all others, in the heap and in most indexes.
fn bystanders(table: &CreateTable, count: u32) -> Statement {
    let columns: Vec<_> =
        table.columns.iter().filter(|it| it.ty.is_integer()).map(|it| it.name.clone()).collect();
    let args = vec![Expr::int(1 - i64::from(count)), Expr::int(0)];
    let series =
        FunctionRef { name: "generate_series".into(), args, alias: Some("g".into()), columns: Vec::new() };
    let items = vec![SelectItem::Expr(Expr::column("g"), None); columns.len()];
    let source = InsertSource::Select(Box::new(Select {
        items,
        from: Some(Source::Functions(vec![series])),
        ..Select::default()
    }));
    let table = TableRef::named(&table.name);
    Statement::Insert(Box::new(Insert { table, columns, source, on_conflict: None, returning: Vec::new() }))
}

/// Adds rows, spreads them over more pages, spares some from a write or a lock, or vacuums the table beforehand.
pub(super) fn vary(case: &mut Case, choices: &mut dyn Choices) {
    let (mut rows, mut tables) = (1, Vec::new());
    edit_statements(case, |statements| {
        for statement in statements {
            if let Some(end) = series_end(statement) {
                *end += if choices.one_in(2) { i64::from(choices.scaled(128)) } else { 0 };
                rows = rows.max(*end as u32);
            }
            let filter = match statement {
                Statement::CreateTable(table) => {
                    tables.push(table.name.clone());
                    table.options.fillfactor = choices.one_in(2).then_some(10).or(table.options.fillfactor);
                    continue;
                }
                Statement::Update(update) if choices.one_in(2) => &mut update.filter,
                Statement::Delete(delete) if choices.one_in(2) => &mut delete.filter,
                Statement::Select(select) if select.locking.is_some() && choices.one_in(2) => {
                    select.filter = Some(
                        Expr::column("id").compare(CompareOp::Eq, Expr::int(choices.scaled(rows).into())),
                    );
                    continue;
                }
                _ => continue,
            };
            let later =
                Expr::column("id").compare(CompareOp::Gt, Expr::int(i64::from(choices.scaled(rows)) - 1));
            *filter = Some(
                filter
                    .take()
                    .filter(|_| choices.one_in(2))
                    .into_iter()
                    .fold(later, |a, b| a.binary(BinaryOp::And, b)),
            );
        }
    });
    if let Some([Statement::CreateTable(table)]) =
        case.spec.setup.first().map(|it| &*it.statements).filter(|_| choices.one_in(2))
    {
        let insert = bystanders(table, choices.scaled(63));
        case.spec.setup.insert(1, Query::from([insert]));
    }
    if choices.one_in(2) {
        // Before the last writes, it leaves what they make dead, and marks the pages that they spare.
        let is_write = |it: &&Query| matches!(*it.statements, [Statement::Update(_) | Statement::Delete(_)]);
        let writes = case.spec.setup.iter().rev().take_while(is_write).count();
        let at = case.spec.setup.len() - choices.below(writes as u32 + 1) as usize;
        case.spec.setup.insert(at, Query::from([Statement::Vacuum(Vacuum { tables, ..Vacuum::default() })]));
    }
}

/// Variations of `case` without pauses: at 8 kB, and then at its own block size.
pub(super) fn forms(case: &Case) -> impl Iterator<Item = Case> {
    let sizes = [Some(BlockSize::default()), Some(case.block_size).filter(|it| *it != BlockSize::default())];
    let attempts = sizes.into_iter().flatten().flat_map(|size| (0..ATTEMPTS).map(move |seed| (size, seed)));
    attempts.map(|(size, seed)| {
        let choices: &mut dyn Choices = &mut Seeded::new(seed);
        let mut candidate = without_pauses(case, choices);
        if size != case.block_size {
            resize(&mut candidate, choices);
        }
        // The first few stay as close to the original as they can.
        if seed >= 24 {
            vary(&mut candidate, choices);
        }
        candidate
    })
}
