//! postgres_fdw's side of an UPDATE or DELETE of a foreign table.
//!
//! A [`RemoteWrite`] is a client. It turns the statement into ordinary ones for the remote server: the statement itself (a
//! direct modify), or a cursor and then one statement for each row's `ctid`. A design chooses between them through
//! [`Model::remote`] and [`Model::pushes_down`].
//!
//! Invariant: this crate knows nothing of how the server runs what it is sent: no page, lock or snapshot.

mod deparse;

use std::collections::VecDeque;
use std::sync::Arc;

use heapsim_scenario::{ColumnSet, Environment, Expr, Scalar, Scope, SqlResult, Statement, Value};
use heapsim_storage::model::{Model, Probe, Remote, RemoteWriteFacts, Table};

use self::deparse::{Write, close, fetch};

/// What the local node has bound of a write for one remote table or partition.
#[derive(Clone, Debug, Hash)]
pub struct Target {
    /// The table.
    pub table: Arc<Table>,
    /// The SET list.
    pub set: Vec<(usize, Scalar)>,
    /// What the local BEFORE UPDATE triggers assign, over a row of `new` and then `old`.
    pub triggers: Option<Vec<(usize, Scalar)>>,
}

/// What the answer to the last statement is for.
#[derive(Clone, Copy, Debug, Hash)]
enum Awaited {
    Nothing,
    Write,
    Fetch,
}

/// One UPDATE or DELETE, as far as it has got.
#[derive(Clone, Debug, Hash)]
pub struct RemoteWrite {
    remote: Remote,
    write: Arc<Write>,
    targets: Arc<[Target]>,
    /// The quals that cannot be shipped.
    local_quals: Vec<Scalar>,
    /// The columns that the cursors read, `ctid` among them.
    fetched_columns: ColumnSet,
    /// The statements to send next.
    queue: VecDeque<Statement>,
    awaited: Awaited,
    /// The target whose cursor is being read. Each has its own, and together they stand for one over their parent.
    cursor: Option<usize>,
    /// The rows of the present batch, each with its target.
    batch: VecDeque<(usize, Vec<Value>)>,
    /// Whether the batch is complete, and its rows are being written.
    is_writing_batch: bool,
    has_prepared: bool,
    round_trips: u64,
    processed: u64,
    returned: Vec<Vec<Value>>,
}

impl RemoteWrite {
    /// Plans `statement`, which must be an UPDATE or a DELETE, for `targets`, which have the same columns.
    ///
    /// # Errors
    /// Its WHERE clause does not suit them.
    pub fn new(
        statement: &Statement,
        targets: Vec<Target>,
        remote: Remote,
        model: &dyn Model,
        probe: &Probe<'_>,
    ) -> SqlResult<Self> {
        let mut write = Write::of(statement);
        let (mut shipped, mut local_quals) = (Vec::new(), Vec::new());
        if let (Some(filter), Some(first)) = (&write.filter, targets.first()) {
            for qual in filter.conjuncts() {
                let bound = Scope::of(&[(&write.alias, &first.table.scope)]).bind_condition(qual, "WHERE")?;
                if bound.is_immutable() {
                    shipped.push(qual.clone());
                } else {
                    local_quals.push(bound);
                }
            }
        }
        write.filter = Expr::all(shipped);
        let is_direct = model.pushes_down(&RemoteWriteFacts {
            has_local_condition: !local_quals.is_empty(),
            has_local_value: targets.iter().flat_map(|it| &it.set).any(|(_, value)| !value.is_immutable()),
            has_local_trigger: targets.iter().any(|it| it.triggers.is_some()),
            probe,
        });
        let mut fetched_columns = local_quals.iter().fold(ColumnSet::EMPTY, |all, qual| all | qual.columns());
        for Target { table, set, triggers } in &targets {
            fetched_columns = set.iter().fold(fetched_columns, |all, (_, value)| all | value.columns());
            fetched_columns.insert(table.ctid_position());
            if triggers.is_some() {
                fetched_columns |= table.all_columns();
            }
        }
        let first_statement = |(at, target): (usize, &Target)| {
            if is_direct {
                write.direct(&target.table)
            } else {
                write.declare(at, &target.table, fetched_columns, remote)
            }
        };
        Ok(Self {
            remote,
            queue: targets.iter().enumerate().map(first_statement).collect(),
            write: write.into(),
            targets: targets.into(),
            local_quals,
            fetched_columns,
            awaited: Awaited::Nothing,
            cursor: (!is_direct).then_some(0),
            batch: VecDeque::new(),
            is_writing_batch: false,
            has_prepared: false,
            // The statement, or DECLARE and CLOSE.
            round_trips: if is_direct { 1 } else { 2 },
            processed: 0,
            returned: Vec::new(),
        })
    }

    /// The next statement to send, unless the write is done. Its answer goes to [`Self::receive`].
    ///
    /// # Errors
    /// A local qual, SET expression or trigger fails.
    pub fn next_statement(&mut self, local: &mut dyn Environment) -> SqlResult<Option<Statement>> {
        // Each round takes a row off the batch, or completes a batch.
        loop {
            if let Some(statement) = self.queue.pop_front() {
                let is_write = matches!(statement, Statement::Update(_) | Statement::Delete(_));
                self.awaited = if is_write { Awaited::Write } else { Awaited::Nothing };
                return Ok(Some(statement));
            }
            if self.is_writing_batch {
                match self.batch.pop_front() {
                    Some((target, row)) => self.write_row(target, &row, local)?,
                    None => self.is_writing_batch = false,
                }
                continue;
            }
            let Some(cursor) = self.cursor else { return Ok(None) };
            let wanted = self.remote.fetch_size.max(1) - self.batch.len();
            if wanted > 0 && cursor < self.targets.len() {
                self.awaited = Awaited::Fetch;
                return Ok(Some(fetch(cursor, wanted)));
            }
            self.round_trips += 1;
            self.is_writing_batch = true;
            if wanted > 0 {
                self.cursor = None;
            }
        }
    }

    /// Takes in the `rows` and the command tag's `count` of the statement that was sent last.
    pub fn receive(&mut self, rows: Vec<Vec<Value>>, count: u64) {
        match (self.awaited, self.cursor) {
            (Awaited::Write, _) => {
                self.processed += count;
                self.returned.extend(rows);
            }
            (Awaited::Fetch, Some(cursor)) => {
                self.batch.extend(rows.into_iter().map(|row| (cursor, row)));
                if self.batch.len() < self.remote.fetch_size {
                    self.queue.push_back(close(cursor));
                    self.cursor = Some(cursor + 1);
                }
            }
            _ => {}
        }
    }

    /// How many messages have gone to the remote server since the last call.
    pub fn take_round_trips(&mut self) -> u64 {
        std::mem::take(&mut self.round_trips)
    }

    /// The rows of RETURNING and the count for the command tag, once the write is done.
    pub fn take_result(&mut self) -> (Vec<Vec<Value>>, u64) {
        (std::mem::take(&mut self.returned), self.processed)
    }

    /// Does the local work for a fetched row, and queues the statement that names the row by its `ctid`.
    fn write_row(&mut self, target: usize, fetched: &[Value], local: &mut dyn Environment) -> SqlResult<()> {
        let Target { table, set, triggers } = &self.targets[target];
        let (width, mut row) = (table.columns.len(), vec![Value::Null; table.scope.len()]);
        for (position, value) in self.fetched_columns.iter().zip(fetched) {
            row[position] = value.clone();
        }
        for qual in &self.local_quals {
            if !qual.holds(&row, local)? {
                return Ok(());
            }
        }
        let mut new_and_old = [&row[..width], &row[..width]].concat();
        for (column, value) in set {
            new_and_old[*column] = value.eval(&row, local)?;
        }
        for (column, value) in triggers.iter().flatten() {
            new_and_old[*column] = value.eval(&new_and_old, local)?;
        }
        // A trigger may have changed any column, so then all are sent.
        let sent = if triggers.is_some() { table.all_columns() } else { set.iter().map(|it| it.0).collect() };
        for (at, reached) in self.targets.iter().enumerate() {
            if at == target || !self.remote.names_partition {
                self.queue.push_back(self.write.by_ctid(
                    &reached.table,
                    &row[table.ctid_position()],
                    sent,
                    &new_and_old,
                ));
            }
        }
        // The first row also costs PREPARE and DEALLOCATE.
        self.round_trips += if std::mem::replace(&mut self.has_prepared, true) { 1 } else { 3 };
        Ok(())
    }
}
