//! One session's steps: its mix of operations, and the transactions and cursors around them.

mod cue;

use heapsim_scenario::{Isolation, LockMode, Name, ObjectKind, Parameter, Query, Session, Statement, Step};

pub(crate) use self::cue::Cue;
use super::feature::{Feature, advisory_lock, scroll};
use super::mix::{Mix, Operation};
use super::schema::{Schema, TABLE};
use super::statements::{choose_plan, enable_only, take_xid};
use crate::Choices;

/// What the steps so far have opened, if none of them failed.
#[derive(Default)]
struct Open {
    /// How many more operations the transaction gets, if there is one.
    transaction: Option<u32>,
    savepoints: u32,
    has_cursor: bool,
}

struct Writer<'a> {
    schema: &'a mut Schema,
    choices: &'a mut dyn Choices,
    open: Open,
    steps: Vec<Step>,
}

const CURSOR: &str = "c";
const ATTEMPT: &str = "attempt";
const SAVEPOINT: &str = "s";

impl Writer<'_> {
    fn push(&mut self, query: impl Into<Query>) {
        self.steps.push(Step { name: Name::new(), query: query.into() });
    }

    fn begin(&mut self) {
        if self.open.transaction.is_none() {
            let isolation =
                self.choices.one_in(self.schema.style.repeatable).then_some(Isolation::RepeatableRead);
            self.push([Statement::Begin(isolation)]);
            self.open.transaction = Some(self.choices.scaled(self.schema.style.transaction_length));
        }
    }

    fn fetch(&mut self, count: Option<u32>) {
        self.push([Statement::Fetch { cursor: CURSOR.into(), count: count.map(u64::from), discard: false }]);
    }

    fn end(&mut self) {
        if self.open.has_cursor && !self.choices.one_in(4) {
            self.fetch(None);
        }
        if std::mem::take(&mut self.open).transaction.is_some() {
            let end = if self.choices.one_in(self.schema.style.rollbacks) {
                Statement::Rollback
            } else {
                Statement::Commit
            };
            self.push([end]);
        }
    }

    fn cursor(&mut self, locks: bool) {
        self.begin();
        if !std::mem::replace(&mut self.open.has_cursor, true) {
            let scrolls = self.schema.style.feature == Some(Feature::ScrollCursors) && !locks;
            let query = Box::new(if locks {
                self.schema.locking_query(self.choices)
            } else if scrolls {
                self.schema.scrolling_query(self.choices)
            } else {
                self.schema.query(true, self.choices)
            });
            let scroll = (scrolls && !self.choices.one_in(4)).then_some(true);
            self.push([Statement::Declare { cursor: CURSOR.into(), query, scroll }]);
        } else if self.choices.one_in(5) {
            self.open.has_cursor = false;
            return self.push([Statement::Close(Some(CURSOR.into()))]);
        }
        let count = self.choices.scaled(8);
        self.fetch(Some(count));
    }

    fn savepoint(&mut self) {
        self.begin();
        self.open.transaction = self.open.transaction.map(|left| left + 2);
        let statement = match self.choices.below(4) {
            1 | 2 if self.open.savepoints > 0 => Statement::RollbackTo(SAVEPOINT.into()),
            3 if self.open.savepoints > 0 => {
                self.open.savepoints -= 1;
                Statement::Release(SAVEPOINT.into())
            }
            _ => {
                self.open.savepoints += 1;
                Statement::Savepoint(SAVEPOINT.into())
            }
        };
        self.push([statement]);
    }

    fn truncate(&mut self) {
        let reloads = self.choices.one_in(2);
        if reloads {
            self.begin();
        }
        self.push([Statement::Truncate(vec![TABLE.into()])]);
        if reloads {
            let copy = self.schema.copy(true, self.choices);
            self.push([copy]);
        }
    }

    /// DDL among the writes of one transaction. A savepoint may take back the DDL, or the writes too, or only them.
    fn redefine(&mut self) {
        use Operation::*;
        let writes = [Delete, Delete, UpdateKey, UpdateAny, UpdateId, InsertOne, InsertMany];
        // DDL is refused while a cursor reads the table.
        if self.open.has_cursor {
            self.end();
        }
        self.begin();
        for _ in 0..self.choices.between(1, 2) {
            for _ in 0..self.choices.between(1, 2) {
                self.perhaps_savepoint();
                let write = self.choices.pick(&writes);
                self.operate(write);
            }
            self.perhaps_savepoint();
            match self.choices.below(8) {
                6 => self.operate(DropIndex),
                7 => self.truncate(),
                _ => self.schema.redefinition(self.choices).into_iter().for_each(|it| self.push([it])),
            }
            self.perhaps_savepoint();
        }
        let next = self.choices.pick(&[Select, Select, UpdateKey, InsertOne, Upsert]);
        self.operate(next);
    }

    /// One use of the run's feature.
    fn exercise(&mut self, feature: Feature) {
        let (schema, choices) = (&mut *self.schema, &mut *self.choices);
        let statement = match feature {
            Feature::Rewrites => schema.rewrite(choices),
            Feature::Reindexing => {
                let (statement, fits_in_block) = schema.reindex(choices);
                if !fits_in_block {
                    self.end();
                }
                statement
            }
            Feature::ForeignKey => schema.use_child(choices),
            Feature::AdvisoryLocks => advisory_lock(choices),
            Feature::TemporaryTables => schema.use_scratch(choices),
            Feature::Partitions => schema.use_partitions(choices),
            Feature::DroppedColumns => schema.drop_column(choices),
            Feature::ScrollCursors => {
                self.cursor(false);
                scroll(CURSOR, self.choices)
            }
            Feature::CurrentOf => {
                let locks = !choices.one_in(3);
                self.cursor(locks);
                self.schema.write_current(CURSOR, self.choices)
            }
        };
        if matches!(statement, Statement::Vacuum(_)) {
            self.end();
        }
        self.push([statement]);
    }

    fn perhaps_savepoint(&mut self) {
        if self.choices.one_in(3) {
            self.savepoint();
        }
    }

    fn operate(&mut self, operation: Operation) {
        match operation {
            Operation::Vacuum | Operation::CreateIndex => self.end(),
            Operation::LockRows | Operation::LockTable => self.begin(),
            _ => {}
        }
        let (schema, choices) = (&mut *self.schema, &mut *self.choices);
        let statement = match operation {
            Operation::InsertOne => schema.insert_one(choices),
            Operation::InsertMany => schema.insert_many(choices),
            Operation::Copy => schema.copy(false, choices),
            Operation::Upsert => schema.upsert(choices),
            Operation::UpdateUnindexed => schema.update(Some("v"), choices),
            Operation::UpdateAny => schema.update(None, choices),
            Operation::UpdateKey => {
                let column = schema.indexed_column(choices);
                schema.update(column.as_deref(), choices)
            }
            Operation::UpdateId => schema.update(Some("id"), choices),
            Operation::Delete => schema.delete(choices),
            Operation::Select => Statement::Select(Box::new(schema.query(false, choices))),
            Operation::LockRows => Statement::Select(Box::new(schema.locking_query(choices))),
            Operation::InsertFromTable => schema.insert_from_table(choices),
            Operation::Vacuum => schema.vacuum(choices),
            Operation::TakeXid => take_xid(),
            Operation::TuneFreezing => {
                let parameter = choices.pick(&[
                    Parameter::VacuumFreezeMinAge,
                    Parameter::VacuumFreezeTableAge,
                    Parameter::VacuumMultixactFreezeMinAge,
                ]);
                Statement::Set { parameter, value: Some(choices.below(6).into()), local: false }
            }
            Operation::LockTable => {
                let mode = choices.pick(&[
                    LockMode::Share,
                    LockMode::RowExclusive,
                    LockMode::Exclusive,
                    LockMode::AccessExclusive,
                ]);
                Statement::Lock { tables: vec![TABLE.into()], mode, nowait: choices.one_in(4) }
            }
            Operation::CreateIndex => Statement::CreateIndex(Box::new(schema.draw_late_index(choices))),
            Operation::DropIndex => {
                let name =
                    schema.some_index(choices).and_then(|index| index.name.clone()).unwrap_or("t_1".into());
                Statement::Drop {
                    kind: ObjectKind::Index,
                    names: vec![name],
                    if_exists: true,
                    cascade: false,
                }
            }
            Operation::Truncate => return self.truncate(),
            Operation::Redefine => return self.redefine(),
            Operation::ChoosePlan => {
                let settings = choose_plan(choices);
                return self.push(settings);
            }
            Operation::Cursor => return self.cursor(false),
            Operation::LockingCursor => return self.cursor(true),
            Operation::Begin => return self.begin(),
            Operation::Savepoint => return self.savepoint(),
        };
        let is_write =
            matches!(statement, Statement::Insert(_) | Statement::Update(_) | Statement::Delete(_));
        if is_write && self.choices.one_in(self.schema.style.failures) {
            return self.undone(statement);
        }
        self.push([statement]);
    }

    /// A write that is rolled back at once, with its transaction if there was none.
    fn undone(&mut self, write: Statement) {
        let [before, after] = match self.open.transaction {
            Some(_) => [Statement::Savepoint(ATTEMPT.into()), Statement::RollbackTo(ATTEMPT.into())],
            None => [Statement::Begin(None), Statement::Rollback],
        };
        self.push([before, write]);
        self.push([after]);
    }
}

/// A session of about `steps` steps. Only the one that `builds_indexes` creates any, because two open
/// transactions doing so on one table are not modelled.
pub(super) fn generate_session(
    schema: &mut Schema,
    shared: &Mix,
    builds_indexes: bool,
    steps: u32,
    choices: &mut dyn Choices,
) -> Session {
    let mix = match choices.below(4) {
        0 | 1 => *shared,
        2 => Mix::draw(schema.style.theme, choices),
        _ => shared.few(choices.between(1, 2), choices),
    };
    let mut setup = choose_plan(choices);
    if schema.style.feature == Some(Feature::TemporaryTables) {
        setup.extend(schema.create_scratch());
    }
    let mix =
        if builds_indexes { mix } else { mix.without(Operation::CreateIndex).without(Operation::Redefine) };
    let feature = schema.style.feature.filter(|it| builds_indexes || !it.changes_definitions());
    let mut writer = Writer { schema, choices, open: Open::default(), steps: Vec::new() };
    while writer.steps.len() < steps as usize {
        // BEGIN adds no step inside a transaction, but every transaction runs out.
        let operation = mix.pick(writer.choices);
        match feature {
            Some(feature) if writer.choices.one_in(4) => writer.exercise(feature),
            _ => writer.operate(operation),
        }
        match &mut writer.open.transaction {
            Some(0) => writer.end(),
            Some(left) => *left -= 1,
            None => {}
        }
    }
    writer.end();
    Session { setup: Some(Query::from(setup)), steps: writer.steps, ..Session::default() }
}

/// A session that does what autovacuum would, only more often.
pub(super) fn generate_vacuumer(
    schema: &Schema,
    steps: u32,
    has_limits: bool,
    choices: &mut dyn Choices,
) -> Session {
    let set = |parameter, value: u32| Statement::Set { parameter, value: Some(value.into()), local: false };
    let setup = match has_limits.then(|| choices.below(if schema.style.is_miniature { 8 } else { 16 })) {
        Some(0 | 1) => Some(Query::from([set(Parameter::MaxDeadItems, choices.scaled(32))])),
        Some(2) => Some(Query::from([
            set(Parameter::FreezeMaxAge, 0),
            set(
                Parameter::VacuumFailsafeAge,
                1 + choices.scaled(if schema.style.is_miniature { 4 } else { 16 }),
            ),
        ])),
        _ => None,
    };
    let vacuum = |_| Step { name: Name::new(), query: Query::from([schema.vacuum(choices)]) };
    Session { setup, steps: (0..steps).map(vacuum).collect(), ..Session::default() }
}

/// A session with one short transaction. Its few steps are spread over the run, so its snapshot, its locks and
/// its uncommitted rows last while the others do much.
pub(super) fn generate_lingerer(schema: &mut Schema, shared: &Mix, choices: &mut dyn Choices) -> Session {
    use Operation::*;
    let setup = Some(Query::from(choose_plan(choices)));
    let mut writer = Writer { schema, choices, open: Open::default(), steps: Vec::new() };
    writer.begin();
    let habits: [&[_]; 5] =
        [&[LockRows], &[Select, Select], &[Cursor, Cursor], &[UpdateAny], &[InsertOne, UpdateUnindexed]];
    // It mostly does what the others do, since that is how sessions get in each other's way.
    let weights = habits.map(|habit| 5 + shared.weight(habit[0]));
    for _ in 0..writer.choices.between(1, 2) {
        habits[writer.choices.weighted(&weights)].iter().for_each(|operation| writer.operate(*operation));
    }
    // The first steps go as one, so that what they take is held for long.
    let early = writer.choices.between(2, writer.steps.len() as u32) as usize;
    let first: Vec<_> = writer.steps.drain(..early).flat_map(|step| step.query.statements.to_vec()).collect();
    writer.steps.insert(0, Step { name: Name::new(), query: first.into() });
    writer.end();
    Session { name: Name::new(), setup, steps: writer.steps, teardown: None }
}

/// A session that reads a few rows through an index, and the rest much later.
pub(super) fn generate_parked_reader(schema: &Schema, choices: &mut dyn Choices) -> Session {
    let declare = Statement::Declare {
        cursor: CURSOR.into(),
        query: Box::new(schema.index_walk(choices)),
        scroll: None,
    };
    let fetch = |count: Option<u32>| Statement::Fetch {
        cursor: CURSOR.into(),
        count: count.map(u64::from),
        discard: false,
    };
    let mut queries =
        vec![Query::from([Statement::Begin(None), declare, fetch(Some(choices.scaled(schema.rows / 2)))])];
    queries.extend((0..choices.below(3)).map(|_| Query::from([fetch(Some(1))])));
    queries.push([fetch(None), Statement::Commit].into());
    let steps = queries.into_iter().map(|query| Step { name: Name::new(), query }).collect();
    Session { name: Name::new(), setup: Some(enable_only([0, 1, 0]).into()), steps, teardown: None }
}

/// A session that only reads, in a few transactions.
pub(super) fn generate_reader(schema: &mut Schema, choices: &mut dyn Choices) -> Session {
    let setup = Some(Query::from(choose_plan(choices)));
    let mut writer = Writer { schema, choices, open: Open::default(), steps: Vec::new() };
    for _ in 0..writer.choices.scaled(3) {
        // The snapshot is taken at once, and used for long.
        let isolation = Some(Isolation::RepeatableRead).filter(|_| !writer.choices.one_in(4));
        let first = writer.schema.query(false, writer.choices);
        writer.push([Statement::Begin(isolation), Statement::Select(Box::new(first))]);
        writer.open.transaction = Some(1);
        let operation = writer.choices.pick(&[Operation::Select, Operation::Select, Operation::Cursor]);
        (0..writer.choices.scaled(6)).for_each(|_| writer.operate(operation));
        let walk = writer.schema.index_walk(writer.choices);
        writer.push([Statement::Select(Box::new(walk))]);
        writer.end();
    }
    Session { name: Name::new(), setup, steps: writer.steps, teardown: None }
}
