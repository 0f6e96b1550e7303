//! The parts of the heap that few tables use. A run has one of them at most.

use std::sync::Arc;

use heapsim_scenario::{
    AlterTable, BinaryOp, CURRENT_OF, ColumnDef, Command, CompareOp, ConstraintDef, CreateIndex, CreateTable,
    Delete, Expr, ForeignKeyDef, FunctionRef, IndexMethod, Insert, InsertSource, KeyAction, KeyConstraint,
    Motion, Ordered, Persistence, Requirement, Select, Source, Statement, TableRef, Type, Update, Utility,
    Vacuum,
};

use super::expressions::{number, repeat, set};
use super::schema::{PARENT, Schema, TABLE};
use super::statements::item;
use super::style::{Servers, Style};
use crate::Choices;

/// The table whose rows reference those of `t`.
const CHILD: &str = "child";
/// Each session's own table.
const SCRATCH: &str = "scratch";
/// The columns that are there to be dropped. No other statement names them.
const SPARES: [&str; 2] = ["spare_1", "spare_2"];
/// How many ids the rows of `child` and `scratch` choose from.
const SMALL_IDS: u32 = 6;

/// Which runs have one of these parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Features {
    /// None.
    Never,
    /// One in five.
    #[default]
    Sometimes,
    /// All.
    Always,
}

impl Features {
    pub(super) fn draw(self, choices: &mut dyn Choices) -> Option<Feature> {
        let has_one = match self {
            Self::Never => false,
            Self::Sometimes => choices.one_in(5),
            Self::Always => true,
        };
        has_one.then(|| Feature::draw(choices))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Feature {
    Rewrites,
    Reindexing,
    ForeignKey,
    AdvisoryLocks,
    TemporaryTables,
    Partitions,
    DroppedColumns,
    ScrollCursors,
    CurrentOf,
}

impl Feature {
    fn draw(choices: &mut dyn Choices) -> Self {
        use Feature::*;
        let all = [
            (Rewrites, 4),
            (Reindexing, 3),
            (ForeignKey, 3),
            (AdvisoryLocks, 1),
            (TemporaryTables, 1),
            (Partitions, 2),
            (DroppedColumns, 1),
            (ScrollCursors, 1),
            (CurrentOf, 1),
        ];
        all[choices.weighted(&all.map(|it| it.1))].0
    }

    /// Those that rebuild a table or its indexes, and that a run of this `style` can use whatever its own feature is.
    pub(super) fn rebuilds(style: Style) -> &'static [Self] {
        if Self::Rewrites.suits(style.servers) {
            &[Self::Rewrites, Self::Reindexing]
        } else {
            &[Self::Reindexing]
        }
    }

    /// Whether only one session at a time may use it.
    pub(super) fn changes_definitions(self) -> bool {
        matches!(self, Self::Reindexing | Self::DroppedColumns)
    }

    /// Whether it can be used with a remote heap, which draws partitions of its own.
    pub(super) fn suits_a_remote_heap(self) -> bool {
        !matches!(self, Self::ForeignKey | Self::CurrentOf | Self::Partitions | Self::TemporaryTables)
    }

    /// Whether it can be used with `servers`. A rewrite makes no conflict with a snapshot on the standby, so that can get wrong answers.
    pub(super) fn suits(self, servers: Servers) -> bool {
        match self {
            Self::TemporaryTables => servers == Servers::Alone,
            Self::Rewrites => servers != Servers::Standby,
            _ => true,
        }
    }
}

fn utility(sql: String, command: Command) -> Statement {
    Statement::Utility(Arc::new(Utility { sql, command }))
}

fn has_id(column: &str, id: u32) -> Option<Expr> {
    Some(Expr::column(column).compare(CompareOp::Eq, number(id)))
}

fn insert(table: &str, rows: Vec<Vec<Expr>>) -> Statement {
    Statement::Insert(Box::new(Insert {
        table: TableRef::named(table),
        columns: Vec::new(),
        source: InsertSource::Values(rows),
        on_conflict: None,
        returning: Vec::new(),
    }))
}

fn update(table: &str, column: &str, value: Expr, filter: Option<Expr>) -> Statement {
    let (table, assignments) = (TableRef::named(table), vec![set(column, value)]);
    Statement::Update(Box::new(Update { table, assignments, filter, returning: Vec::new() }))
}

fn delete(table: &str, filter: Option<Expr>) -> Statement {
    Statement::Delete(Box::new(Delete { table: TableRef::named(table), filter, returning: Vec::new() }))
}

fn read(table: &str, columns: &[&str]) -> Statement {
    let items = columns.iter().map(|it| item(Expr::column(*it))).collect();
    Statement::Select(Box::new(Select {
        items,
        from: Some(Source::Table(TableRef::named(table))),
        ..Select::default()
    }))
}

/// Shows the tuples on a table's first page, for a table whose pages no other session can read.
fn first_page(table: &str) -> Statement {
    let page = Expr::call("get_raw_page", vec![Expr::text(table), number(0)]);
    let columns = ["lp", "lp_off", "lp_flags", "t_ctid", "t_infomask", "t_infomask2"];
    let call = FunctionRef { name: "heap_page_items".into(), args: vec![page], ..FunctionRef::default() };
    Statement::Select(Box::new(Select {
        items: columns.map(|it| item(Expr::column(it))).into(),
        from: Some(Source::Functions(vec![call])),
        ..Select::default()
    }))
}

fn vacuum(table: &str) -> Vacuum {
    Vacuum { tables: vec![table.into()], ..Vacuum::default() }
}

fn plus_one(column: &str) -> Expr {
    Expr::column(column).binary(BinaryOp::Add, number(1))
}

/// Where a `FETCH` goes.
pub(super) fn scroll(cursor: &str, choices: &mut dyn Choices) -> Statement {
    let distance = choices.scaled(6);
    let motion = match choices.below(6) {
        0 => Motion::Backward(None),
        1 => Motion::Absolute(i64::from(distance) - 2),
        2 => Motion::Relative(i64::from(distance) - 3),
        _ => Motion::Backward(Some(distance.into())),
    };
    Statement::Scroll { cursor: cursor.into(), motion, discard: choices.one_in(6) }
}

pub(super) fn advisory_lock(choices: &mut dyn Choices) -> Statement {
    let function = choices.pick(&[
        "pg_advisory_xact_lock",
        "pg_advisory_xact_lock",
        "pg_advisory_xact_lock_shared",
        "pg_try_advisory_xact_lock",
        "pg_try_advisory_lock",
        "pg_advisory_unlock",
    ]);
    let call = Expr::call(function, vec![number(choices.below(2))]);
    // A lock that is kept for good would leave the others waiting for ever.
    let release =
        (function == "pg_try_advisory_lock").then(|| Expr::call("pg_advisory_unlock_all", Vec::new()));
    Statement::Select(Box::new(Select::of_values([call].into_iter().chain(release))))
}

impl Schema {
    /// The columns that the table has for its feature alone.
    pub(super) fn spare_columns(&self) -> Vec<ColumnDef> {
        let defaults = [(Type::Text, repeat("s", self.pad_length / 2)), (Type::Int8, number(9))];
        let spare = |(name, (ty, default))| ColumnDef { default: Some(default), ..ColumnDef::new(name, ty) };
        let has_them = self.style.feature == Some(Feature::DroppedColumns);
        SPARES.into_iter().zip(defaults).filter(|_| has_them).map(spare).collect()
    }

    pub(super) fn drop_column(&self, choices: &mut dyn Choices) -> Statement {
        let action = AlterTable::DropColumn(choices.pick(&SPARES).into(), true);
        Statement::AlterTable { table: TABLE.into(), actions: vec![action] }
    }

    /// Makes `child`, and gives some rows of `t` a row in it.
    pub(super) fn create_child(&self, choices: &mut dyn Choices) -> Vec<Statement> {
        use KeyAction::*;
        let [on_update, on_delete] =
            [(); 2].map(|()| choices.pick(&[NoAction, Restrict, Cascade, Cascade, SetNull]));
        let key = ForeignKeyDef {
            columns: vec!["t_id".into()],
            parent: TABLE.into(),
            parent_columns: vec!["id".into()],
            on_update,
            on_delete,
        };
        let table = CreateTable {
            name: CHILD.into(),
            columns: ["id", "t_id"].map(|it| ColumnDef::new(it, Type::Int4)).into(),
            constraints: vec![ConstraintDef {
                name: None,
                requirement: Requirement::ForeignKey(key),
                skips_validation: false,
            }],
            ..CreateTable::default()
        };
        let index = choices.one_in(2).then(|| CreateIndex {
            name: Some("child_1".into()),
            table: CHILD.into(),
            keys: vec![Ordered::ascending(Expr::column("t_id"))],
            ..CreateIndex::default()
        });
        let rows = Select {
            items: vec![item(Expr::column("id")); 2],
            from: Some(Source::Table(TableRef::named(TABLE))),
            filter: Some(
                Expr::column("v")
                    .binary(BinaryOp::Add, Expr::column("id"))
                    .compare(CompareOp::Lt, number(choices.below(4))),
            ),
            ..Select::default()
        };
        let fill = Insert {
            table: TableRef::named(CHILD),
            columns: Vec::new(),
            source: InsertSource::Select(Box::new(rows)),
            on_conflict: None,
            returning: Vec::new(),
        };
        let index = index.map(|it| Statement::CreateIndex(Box::new(it)));
        [Statement::CreateTable(Box::new(table))]
            .into_iter()
            .chain(index)
            .chain([Statement::Insert(Box::new(fill))])
            .collect()
    }

    pub(super) fn use_child(&self, choices: &mut dyn Choices) -> Statement {
        let (id, parent) = (1 + choices.below(SMALL_IDS), self.some_id(choices));
        match choices.below(8) {
            0..=2 => insert(CHILD, vec![vec![number(id), number(parent)]]),
            3 => update(CHILD, "t_id", number(parent), has_id("id", id)),
            4 => delete(CHILD, has_id("id", id)),
            5 => delete(TABLE, has_id("id", parent)),
            6 => update(TABLE, "id", number(20_000 + id), has_id("id", parent)),
            _ => read(CHILD, &["ctid", "id", "t_id"]),
        }
    }

    /// Makes a session's temporary table.
    pub(super) fn create_scratch(&self) -> Vec<Statement> {
        let mut columns: Vec<_> = ["id", "v"].map(|it| ColumnDef::new(it, Type::Int4)).into();
        columns.push(ColumnDef {
            default: Some(repeat("s", self.pad_length)),
            ..ColumnDef::new("pad", Type::Text)
        });
        let table = CreateTable {
            name: SCRATCH.into(),
            columns,
            keys: vec![KeyConstraint {
                primary: true,
                columns: vec!["id".into()],
                ..KeyConstraint::default()
            }],
            persistence: Persistence::Temporary,
            ..CreateTable::default()
        };
        let rows = (1..SMALL_IDS).map(|id| vec![number(id), number(0)]).collect();
        vec![Statement::CreateTable(Box::new(table)), insert(SCRATCH, rows)]
    }

    pub(super) fn use_scratch(&self, choices: &mut dyn Choices) -> Statement {
        let id = 1 + choices.below(SMALL_IDS);
        match choices.below(8) {
            0 => insert(SCRATCH, vec![vec![number(id), number(0)]]),
            1..=3 => update(SCRATCH, "v", plus_one("v"), None),
            4 => delete(SCRATCH, has_id("id", id)),
            5 => Statement::Vacuum(vacuum(SCRATCH)),
            6 => first_page(SCRATCH),
            _ => read(SCRATCH, &["ctid", "id", "v"]),
        }
    }

    pub(super) fn use_partitions(&self, choices: &mut dyn Choices) -> Statement {
        let filter =
            has_id("id", if choices.one_in(4) { 901 + choices.below(3) } else { self.some_id(choices) });
        match choices.below(6) {
            0..=2 => {
                update(PARENT, "part", number(1).binary(BinaryOp::Subtract, Expr::column("part")), filter)
            }
            3 => update(PARENT, "v", plus_one("v"), filter),
            4 => delete(PARENT, filter),
            _ => read(PARENT, &["ctid", "id", "part"]),
        }
    }

    /// `VACUUM FULL` or `CLUSTER`.
    pub(super) fn rewrite(&self, choices: &mut dyn Choices) -> Statement {
        let orders = |index: &&CreateIndex| index.method == IndexMethod::Btree && index.predicate.is_none();
        match self.some_index(choices).filter(orders).filter(|_| choices.one_in(2)) {
            Some(index) => {
                let name = index.name.clone().unwrap_or(format!("{TABLE}_pkey"));
                let sql = format!("CLUSTER {TABLE} USING {name}");
                utility(sql, Command::Cluster { table: TABLE.into(), index: Some(name) })
            }
            None => Statement::Vacuum(Vacuum { full: true, ..vacuum(TABLE) }),
        }
    }

    /// `REINDEX` or `DROP INDEX CONCURRENTLY`, and whether it can run in a transaction block.
    pub(super) fn reindex(&self, choices: &mut dyn Choices) -> (Statement, bool) {
        let index = self.some_index(choices).and_then(|it| it.name.clone()).filter(|_| !choices.one_in(4));
        if let Some(name) = index.clone().filter(|_| choices.one_in(4)) {
            let sql = format!("DROP INDEX CONCURRENTLY IF EXISTS {name}");
            return (utility(sql, Command::DropIndexConcurrently { name, if_exists: true }), false);
        }
        // The index of a TOAST table that has values cannot be rebuilt concurrently here.
        let (is_table, concurrently) =
            (index.is_none(), (index.is_some() || !self.has("k")) && choices.one_in(2));
        let name = index.unwrap_or(TABLE.into());
        let (kind, how) =
            (if is_table { "TABLE" } else { "INDEX" }, if concurrently { "CONCURRENTLY " } else { "" });
        (
            utility(format!("REINDEX {kind} {how}{name}"), Command::Reindex { name, is_table, concurrently }),
            !concurrently,
        )
    }

    /// An UPDATE or DELETE of the row that `cursor` is on.
    pub(super) fn write_current(&self, cursor: &str, choices: &mut dyn Choices) -> Statement {
        let filter = Some(Expr::call(CURRENT_OF, vec![Expr::text(cursor)]));
        match choices.below(4) {
            0 => delete(TABLE, filter),
            1 => update(TABLE, "a", plus_one("a"), filter),
            _ => update(TABLE, "v", plus_one("v"), filter),
        }
    }
}
