//! INSERT and COPY: the rows that they propose, each of which is stored once.

use std::sync::Arc;

use heapsim_scenario::{
    CopyFrom, FunctionRef, Insert, InsertSource, Name, NoEnvironment, Scalar, Scope, ScopeColumn, Select,
    Source, Type, Value,
};

use crate::change::{Returning, wrong_write};
use crate::client::Verdict;
use crate::database::{Database, Reader, Writer};
use crate::expression::{PartialRow, bind_default, bind_value};
use crate::locking::Locking;
use crate::query::Expected;
use crate::upsert::Upsert;
use crate::{Answer, Catalog, Table};

/// `generate_series` of integers.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Series {
    first: i64,
    step: i64,
    count: u64,
}

impl Series {
    /// The series that `call` makes, and its column, unless it is another function.
    fn bind(call: &FunctionRef) -> Option<(Self, ScopeColumn)> {
        let bind_all = |ty| {
            let bind = |arg| {
                Scope::default().bind_as(arg, ty, "FROM").ok()?.eval(&[], &mut NoEnvironment).ok()?.as_int()
            };
            Some((ty, call.args.iter().map(bind).collect::<Option<Vec<_>>>()?))
        };
        let (ty, args) = bind_all(Type::Int4).or_else(|| bind_all(Type::Int8))?;
        let (first, last, step) = match (call.name.as_str(), &args[..]) {
            ("generate_series", &[first, last]) => (first, last, 1),
            ("generate_series", &[first, last, step]) if step != 0 => (first, last, step),
            _ => return None,
        };
        let is_empty = if step > 0 { last < first } else { last > first };
        let count = if is_empty { 0 } else { (last.abs_diff(first) / step.unsigned_abs()).checked_add(1)? };
        let name = call.columns.first().or(call.alias.as_ref()).unwrap_or(&call.name).clone();
        Some((Self { first, step, count }, ScopeColumn { name, ty, system: false }))
    }
}

/// The rows that a statement proposes, each with a value for every column.
#[derive(Clone, Debug, Hash)]
pub(crate) enum Proposal {
    Values(Vec<Vec<Scalar>>),
    /// A row for each number of a series.
    Series(Series, Vec<Scalar>),
    /// The result of a query of a table, in an order that is not known.
    Query(Expected),
    /// Whatever a query that locks its rows returns.
    Locked(Box<Locking>),
    Unknown,
}

/// A value for every column: `given` for those in `targets`, and defaults for the rest.
fn full_row(table: &Table, targets: &[usize], given: Vec<Scalar>) -> Option<Vec<Scalar>> {
    let mut row = vec![None; table.columns.len()];
    for (&at, value) in targets.iter().zip(given) {
        row[at] = Some(value);
    }
    row.into_iter().enumerate().map(|(at, value)| value.or_else(|| bind_default(table, at))).collect()
}

fn target_columns(table: &Table, names: &[Name]) -> Option<Vec<usize>> {
    if names.is_empty() {
        return Some((0..table.columns.len()).collect());
    }
    names.iter().map(|name| table.position_of(name)).collect()
}

impl Proposal {
    fn of_select(
        db: &Database,
        catalog: &Catalog,
        (table, targets): (&Table, &[usize]),
        query: &Select,
        reader: Reader,
    ) -> Option<Self> {
        let wanted: Vec<_> =
            targets.iter().map(|&at| (table.scope[at].name.as_str(), table.scope[at].ty)).collect();
        let rewritten = query.with_series_in_from();
        let query = rewritten.as_ref().unwrap_or(query);
        let (series, alias, columns) = match &query.from {
            Some(Source::Table(from)) => {
                let source = catalog.table(&from.name)?;
                let select =
                    Scope::of(&[(from.exposed_name(), &source.scope)]).bind_select(query, &wanted).ok()?;
                if let Some(locking) = query.locking {
                    return Some(Self::Locked(Box::new(
                        Locking::new(db, source, select, locking, reader).unseen(),
                    )));
                }
                let row = full_row(table, targets, select.projection.values.clone())?;
                return Expected::new(db, source, &select, &row, reader).map(Self::Query);
            }
            Some(Source::Join(_) | Source::Values(_) | Source::SetOperation(_)) => return None,
            Some(Source::Functions(calls)) => {
                let [call] = &calls[..] else { return None };
                let (series, column) = Series::bind(call)?;
                (series, call.alias.as_ref().unwrap_or(&call.name).as_str(), vec![column])
            }
            None => (Series { first: 0, step: 1, count: 1 }, "", Vec::new()),
        };
        let select = Scope::of(&[(alias, &columns)]).bind_select(query, &wanted).ok()?;
        let is_plain = select.filter.is_none() && select.grouping.is_none() && select.order.is_empty();
        if !is_plain || select.numbered || select.limit.is_some() || select.offset > 0 {
            return None;
        }
        Some(Self::Series(series, full_row(table, targets, select.projection.values)?))
    }

    /// The rows in the order in which they are tried, if that is known.
    pub(crate) fn in_order(&self) -> Option<impl Iterator<Item = PartialRow>> {
        let count = match self {
            Self::Values(rows) => rows.len() as u64,
            Self::Series(series, _) => series.count,
            _ => return None,
        };
        Some((0..count).map(move |at| {
            match self {
                Self::Series(Series { first, step, .. }, columns) => {
                    PartialRow::new(&[Value::Int(first.wrapping_add(step.wrapping_mul(at as i64)))])
                        .project(columns)
                }
                Self::Values(rows) => PartialRow::default().project(&rows[at as usize]),
                _ => unreachable!("only those have a count"),
            }
        }))
    }
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct Insertion {
    pub(crate) table: Arc<Table>,
    pub(crate) proposal: Proposal,
    pub(crate) upsert: Option<Upsert>,
    pub(crate) returning: Returning,
    is_frozen: bool,
}

impl Insertion {
    pub(crate) fn of_insert(
        db: &Database,
        catalog: &Catalog,
        insert: &Insert,
        reader: Reader,
    ) -> Option<Self> {
        let table = catalog.table(&insert.table.name)?;
        let targets = target_columns(table, &insert.columns)?;
        let bind_row = |row: &Vec<_>| {
            let given =
                targets.iter().zip(row).map(|(&at, value)| bind_value(table, at, Scope::default(), value));
            full_row(table, &targets, given.collect::<Option<_>>()?)
        };
        let proposal = match &insert.source {
            InsertSource::Values(rows) => Proposal::Values(rows.iter().map(bind_row).collect::<Option<_>>()?),
            InsertSource::Select(query) => Proposal::of_select(db, catalog, (table, &targets), query, reader)
                .unwrap_or(Proposal::Unknown),
        };
        let name = insert.table.exposed_name();
        let upsert = match &insert.on_conflict {
            Some(clause) => Some(Upsert::bind(table, name, clause, reader)?),
            None => None,
        };
        let returning = Returning::bind(Scope::of(&[(name, &table.scope)]), &insert.returning)?;
        Some(Self { table: table.clone(), proposal, upsert, returning, is_frozen: false })
    }

    pub(crate) fn of_copy(catalog: &Catalog, copy: &CopyFrom) -> Option<Self> {
        let table = catalog.table(&copy.table)?;
        let targets = target_columns(table, &copy.columns)?;
        let bind_line = |fields: &Vec<Option<String>>| {
            let given = targets.iter().zip(fields).map(|(&at, field)| {
                let ty = table.scope[at].ty;
                Some(Scalar::Const(field.as_ref().map_or(Ok(Value::Null), |text| ty.parse(text)).ok()?, ty))
            });
            full_row(table, &targets, given.collect::<Option<_>>()?)
        };
        // The lines before a bad one are stored, and may have to wait, before the statement fails.
        let proposal = Proposal::Values(copy.rows.iter().map_while(bind_line).collect());
        Some(Self {
            table: table.clone(),
            proposal,
            upsert: None,
            returning: Returning::nothing(),
            is_frozen: copy.freeze,
        })
    }

    /// Checks and records what the statement wrote. It `has_stopped` if others have run since it began.
    pub(crate) fn take(
        &mut self,
        writer: &mut Writer<'_>,
        answer: &Answer<'_>,
        has_stopped: bool,
    ) -> Verdict {
        let table = &self.table;
        self.returning.check_counts(table, answer)?;
        let mut stored = Vec::with_capacity(answer.written.len());
        for (position, receipt) in answer.written.iter().enumerate() {
            let may_be_this = receipt.file == table.file && (receipt.old.is_none() || self.upsert.is_some());
            let Some(tuple) = receipt.new.as_ref().filter(|_| may_be_this) else {
                return Err(wrong_write(
                    table,
                    "changed a row that it was not to change",
                    receipt.new.as_ref(),
                ));
            };
            self.returning.check(table, answer, position, tuple)?;
            stored.push((receipt.old.as_ref(), tuple));
        }
        if let Proposal::Locked(locking) = &mut self.proposal {
            locking.take(writer, &Answer::default(), false, true)?;
        }
        if let Some(upsert) = &self.upsert {
            upsert.take(writer, &self.proposal, &stored, has_stopped)?;
        } else {
            if let Proposal::Query(expected) = &mut self.proposal {
                stored.iter().try_for_each(|(_, tuple)| expected.take(&tuple.0))?;
                expected.finish()?;
            }
            let mut proposed = self.proposal.in_order();
            for (_, tuple) in stored {
                if let Some(rows) = &mut proposed
                    && rows.next().is_none_or(|row| row.difference_from(&tuple.0).is_some())
                {
                    return Err(wrong_write(table, "inserted a row that it did not propose", Some(tuple)));
                }
                writer.insert(table, tuple, self.is_frozen);
            }
            if proposed.is_some_and(|mut rows| rows.next().is_some()) {
                return Err(wrong_write(table, "left out a row that it proposed", None));
            }
        }
        writer.finish(table);
        Ok(())
    }
}
