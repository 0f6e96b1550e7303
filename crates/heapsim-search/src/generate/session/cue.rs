//! The next few steps of a session that is under way.

use heapsim_engine::Holdings;
use heapsim_scenario::{RowLockMode, Select, Statement, Step};

use super::{CURSOR, Open, SAVEPOINT, Writer};
use crate::Choices;
use crate::generate::feature::Feature;
use crate::generate::mix::Operation;
use crate::generate::queries::lock_free_rows;
use crate::generate::schema::Schema;
use crate::generate::statements::{enable_only, take_snapshot};

/// One thing for an idle session to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cue {
    Operate(Operation),
    /// The same, in a transaction that stays open.
    Begin(Operation),
    /// The same, as the last thing in its transaction.
    Finish(Operation),
    /// An update that mostly makes a row too wide for its page.
    Widen,
    Exercise(Feature),
    TakeSnapshot,
    /// It leaves a cursor part of the way through an index.
    Park,
    /// It reads through an index.
    Scan,
    /// It locks every row that nobody else has locked or changed.
    Grab,
    FetchAll,
    /// It vacuums twice, with a newer horizon the second time. Only then is an index page that has been deleted free.
    Recycle,
    /// It loads about as many rows as the setup did.
    Refill,
    /// A transaction that has a snapshot or an xid does one more thing with it.
    LookBack,
    End,
}

impl Open {
    /// What a session that has run `steps` has open.
    fn now(steps: &[Step], held: Holdings) -> Self {
        if !held.transaction_block || held.failed_transaction {
            return Self::default();
        }
        let statements = steps.iter().rev().flat_map(|it| it.query.statements.iter().rev());
        let change = |statement: &Statement| match statement {
            Statement::Savepoint(name) if name == SAVEPOINT => 1,
            Statement::Release(_) => -1,
            _ => 0,
        };
        let savepoints: i32 =
            statements.take_while(|it| !matches!(it, Statement::Begin(_))).map(change).sum();
        Self { transaction: Some(0), savepoints: savepoints.try_into().unwrap_or(0), has_cursor: held.cursor }
    }
}

impl Writer<'_> {
    fn park(&mut self) {
        let query = Box::new(self.schema.parked_query(self.choices));
        let count = self.choices.scaled(self.schema.live_rows() / 2);
        self.push(enable_only([0, 1, 0]));
        self.push([
            Statement::Begin(None),
            Statement::Declare { cursor: CURSOR.into(), query, scroll: None },
        ]);
        self.fetch(Some(count));
    }

    fn look_back(&mut self, held: Holdings) {
        let walks = self.schema.key_walks();
        if walks.is_empty() || self.choices.one_in(4) {
            self.operate(Operation::Select);
        } else {
            self.read_by_index(walks);
        }
        // Key-share follows a version's updates, as a foreign key's check does.
        if !held.connection_to_standby && self.choices.one_in(2) {
            self.push([lock_free_rows(RowLockMode::KeyShare)]);
        }
    }

    fn read_by_index(&mut self, queries: Vec<Select>) {
        self.push(enable_only([0, 1, 0]));
        queries.into_iter().for_each(|it| self.push([Statement::Select(Box::new(it))]));
    }
}

impl Cue {
    /// Adds to the `steps` of a session that has run them all, and that now has what `held` says.
    pub(in crate::generate) fn follow(
        self,
        schema: &mut Schema,
        steps: &mut Vec<Step>,
        held: Holdings,
        choices: &mut dyn Choices,
    ) {
        let mut writer = Writer { schema, choices, open: Open::now(steps, held), steps: Vec::new() };
        if held.failed_transaction {
            writer.push([Statement::Rollback]);
        }
        match self {
            Self::Operate(operation) => writer.operate(operation),
            Self::Begin(operation) => {
                writer.begin();
                writer.operate(operation);
            }
            Self::Exercise(feature) => writer.exercise(feature),
            Self::TakeSnapshot => writer.push(take_snapshot()),
            Self::Park => writer.park(),
            Self::Widen => {
                let column = writer.schema.has("pad").then_some("pad");
                let update = writer.schema.update(column, writer.choices);
                writer.push([update]);
            }
            Self::Scan => {
                let query = writer.schema.parked_query(writer.choices);
                writer.read_by_index(vec![query]);
            }
            Self::Recycle => [Operation::Vacuum, Operation::TakeXid, Operation::Vacuum]
                .into_iter()
                .for_each(|it| writer.operate(it)),
            Self::Grab => writer.push([lock_free_rows(RowLockMode::Update)]),
            Self::FetchAll => {
                writer.fetch(None);
                writer.push([Statement::Close(Some(CURSOR.into()))]);
            }
            Self::Refill => {
                let insert = writer.schema.insert_series(writer.schema.rows.min(24), 1);
                writer.push([insert]);
            }
            Self::LookBack => writer.look_back(held),
            Self::Finish(operation) => {
                writer.operate(operation);
                writer.end();
            }
            Self::End => writer.end(),
        }
        steps.append(&mut writer.steps);
    }
}
