//! Nested loops over the calls of a `FROM`, each made anew for each row of those before it.

use std::sync::Arc;

use heapsim_scenario::{ResultSet, SqlResult, Value};
use heapsim_storage::{Cx, Run};

use crate::exec::environment::Env;
use crate::exec::from::{Callee, FromCall};
use crate::inspect::{Series, SetFunction};
use crate::nested::{Journal, Outcome};
use crate::plan::Quals;

/// The rows that one call has yet to give.
#[derive(Clone, Debug, Hash)]
enum Pending {
    Series(Series),
    /// With how many have been taken.
    Rows(Arc<ResultSet>, usize),
}

/// A call that is under way.
#[derive(Clone, Debug, Hash)]
struct Level {
    pending: Pending,
    /// That of the row before it.
    width: usize,
    ordinal: i64,
    has_matched: bool,
}

/// `ExecNestLoop`
#[derive(Clone, Debug, Default, Hash)]
pub(super) struct NestedLoop {
    open: Vec<Level>,
    /// Whether the last call that is open has to move on before another is made.
    must_advance: bool,
    /// The results of the inner queries that depend on no outer row, by their places in the list.
    materialized: Vec<(usize, Arc<ResultSet>)>,
    /// The verdict of the one-time filter, once there is one.
    is_allowed: Option<bool>,
    /// Whether the present row has yet to pass the filter.
    is_untested: bool,
    journal: Journal,
    pub(super) row: Vec<Value>,
}

fn start(env: &mut Env<'_, '_>, call: &FromCall, row: &[Value]) -> SqlResult<Pending> {
    let args: Vec<_> = call.args.iter().map(|arg| arg.eval(row, env)).collect::<SqlResult<_>>()?;
    let listed = |rows| Arc::new(ResultSet { columns: Arc::default(), rows });
    let rows = match &call.callee {
        Callee::Builtin(SetFunction::GenerateSeries) => return Series::new(&args).map(Pending::Series),
        Callee::Builtin(function) => {
            let width = call.columns.len() - usize::from(call.is_numbered);
            let outcome = env.step(|cx, _| {
                Ok(Outcome { rows: Some(listed(function.call(cx, &args, width)?)), ..Outcome::default() })
            });
            outcome?.rows.unwrap_or_default()
        }
        Callee::Routine(routine) => listed(env.call_routine(routine, &args)?),
        Callee::Query(subquery) => env.rows_of(&subquery.query, &subquery.frame_for(&args))?,
        Callee::Rows(rows) => rows.clone(),
        Callee::Values => listed(args.chunks(call.columns.len()).map(<[_]>::to_vec).collect()),
        Callee::SetOperation(operation, frame, columns) => {
            listed(env.set_operation(operation, frame, columns)?)
        }
    };
    Ok(Pending::Rows(rows, 0))
}

impl NestedLoop {
    /// Moves to the next row that passes `quals`, and says whether there is one.
    pub(super) fn next(&mut self, cx: &mut Cx<'_>, calls: &[FromCall], quals: &Quals) -> Run<bool> {
        if self.is_allowed.is_none() {
            self.is_allowed = Some(
                !quals.is_never_true
                    && Env::new(cx).resumably(&mut self.journal, |env| env.all_hold(&quals.one_time, &[]))?,
            );
        }
        while self.is_allowed == Some(true) && (self.is_untested || self.advance(cx, calls)?) {
            self.is_untested = true;
            let passes = quals.conjuncts.is_empty()
                || Env::new(cx)
                    .resumably(&mut self.journal, |env| env.all_hold(&quals.conjuncts, &self.row))?;
            self.is_untested = false;
            if passes {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn open_next(&mut self, cx: &mut Cx<'_>, call: &FromCall) -> Run<()> {
        let at = self.open.len();
        let pending = match self.materialized.iter().find(|it| it.0 == at) {
            Some((_, rows)) => Pending::Rows(rows.clone(), 0),
            None => {
                let pending = Env::new(cx).resumably(&mut self.journal, |env| start(env, call, &self.row))?;
                if let (Pending::Rows(rows, _), Callee::Query(_), [], 1..) =
                    (&pending, &call.callee, &call.args[..], at)
                {
                    self.materialized.push((at, rows.clone()));
                }
                pending
            }
        };
        self.open.push(Level { pending, width: self.row.len(), ordinal: 0, has_matched: false });
        Ok(())
    }

    /// Without calls there is one empty row.
    fn advance(&mut self, cx: &mut Cx<'_>, calls: &[FromCall]) -> Run<bool> {
        loop {
            if !std::mem::replace(&mut self.must_advance, true) {
                let Some(call) = calls.get(self.open.len()) else { return Ok(true) };
                self.open_next(cx, call).inspect_err(|_| self.must_advance = false)?;
            }
            let Some(call) = self.open.len().checked_sub(1).map(|at| &calls[at]) else { return Ok(false) };
            let level = self.open.last_mut().expect("a call is open");
            self.row.truncate(level.width);
            let has_row = match &mut level.pending {
                Pending::Series(series) => series.next().map(|value| self.row.push(value)),
                Pending::Rows(result, taken) => result
                    .rows
                    .get(std::mem::replace(taken, *taken + 1))
                    .map(|row| self.row.extend_from_slice(row)),
            };
            if has_row.is_some() {
                level.ordinal += 1;
                self.row.extend(call.is_numbered.then_some(Value::Int(level.ordinal)));
                if let Some(matching) = &call.matching
                    && !matching.holds(&self.row, &mut Env::new(cx))?
                {
                    continue;
                }
            } else if call.matching.is_some() && !level.has_matched {
                self.row.resize(level.width + call.columns.len(), Value::Null);
            } else {
                self.open.pop();
                continue;
            }
            (level.has_matched, self.must_advance) = (true, false);
        }
    }
}
