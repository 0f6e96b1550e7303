//! Generated statements other than queries.

use heapsim_scenario::{
    BinaryOp, ColumnDef, CompareOp, ConflictTarget, CopyFrom, Delete, Expr, FunctionRef, IndexCleanup,
    Insert, InsertSource, IsTest, Isolation, NoEnvironment, OnConflict, Parameter, Scope, Select, SelectItem,
    Source, Statement, TableRef, Update, Vacuum,
};

use super::expressions::{id_range, number, set};
use super::long::BODY;
use super::schema::{PARENT, Schema, TABLE};
use crate::Choices;

pub(super) fn item(expr: Expr) -> SelectItem {
    SelectItem::Expr(expr, None)
}

fn returning(choices: &mut dyn Choices) -> Vec<SelectItem> {
    if choices.one_in(10) {
        ["ctid", "id", "a", "v"].map(|it| item(Expr::column(it))).into()
    } else {
        Vec::new()
    }
}

/// The settings that leave one kind of scan enabled.
pub(super) fn choose_plan(choices: &mut dyn Choices) -> Vec<Statement> {
    enable_only(choices.pick(&[[0, 1, 0], [0, 0, 1], [1, 0, 0], [0, 1, 0]]))
}

pub(super) fn enable_only([sequential, index, bitmap]: [i64; 3]) -> Vec<Statement> {
    let settings = [
        (Parameter::EnableSeqScan, sequential),
        (Parameter::EnableIndexScan, index),
        (Parameter::EnableBitmapScan, bitmap),
    ];
    settings
        .into_iter()
        .map(|(parameter, value)| Statement::Set { parameter, value: Some(value), local: false })
        .collect()
}

impl Schema {
    fn insert(&self, source: InsertSource) -> Insert {
        let columns = self.columns.iter().map(|column| column.name.clone()).collect();
        Insert { table: TableRef::named(TABLE), columns, source, on_conflict: None, returning: Vec::new() }
    }

    fn values(&self, ids: impl Iterator<Item = u32>) -> InsertSource {
        InsertSource::Values(
            ids.map(|id| self.columns.iter().map(|column| self.value_of(&column.name, number(id))).collect())
                .collect(),
        )
    }

    /// Inserts `count` rows with new ids, in rising order or with a `step` of -1 in falling order.
    pub(super) fn insert_series(&mut self, count: u32, step: i64) -> Statement {
        let (first, last) = (number(self.next_id), number(self.next_id + count - 1));
        self.fresh = Some((self.next_id, self.next_id + count - 1));
        self.next_id += count;
        let args = if step > 0 { vec![first, last] } else { vec![last, first, Expr::int(step)] };
        let series = FunctionRef {
            name: "generate_series".into(),
            args,
            alias: Some("g".into()),
            columns: Vec::new(),
        };
        let items =
            self.columns.iter().map(|column| item(self.value_of(&column.name, Expr::column("g")))).collect();
        let select = Select { items, from: Some(Source::Functions(vec![series])), ..Select::default() };
        Statement::Insert(Box::new(self.insert(InsertSource::Select(Box::new(select)))))
    }

    pub(super) fn insert_many(&mut self, choices: &mut dyn Choices) -> Statement {
        let count = if self.style.has_few_leaves() {
            // Enough to split a leaf or two.

            choices.between(2, 6)
        } else {
            choices.scaled((self.rows_per_page * 3).min(self.rows * 2).min(60))
        };
        self.insert_series(count, if choices.one_in(6) { -1 } else { 1 })
    }

    pub(super) fn copy(&mut self, freeze: bool, choices: &mut dyn Choices) -> Statement {
        let first = self.next_id;
        self.next_id += choices.scaled((self.rows_per_page * 4).min(60));
        let field = |column: &str, id| {
            let value =
                Scope::of(&[]).bind(&self.value_of(column, number(id)), "COPY").expect("it is a constant");
            Some(value.ty().format(&value.eval(&[], &mut NoEnvironment).expect("it is in range")))
        };
        let columns: Vec<_> = self.columns.iter().map(|column| column.name.clone()).collect();
        let rows = (first..self.next_id)
            .map(|id| columns.iter().map(|column| field(column, id)).collect())
            .collect();
        Statement::Copy(Box::new(CopyFrom { table: TABLE.into(), columns, freeze, rows }))
    }

    /// An id that exists, or one of the next few, which other sessions may be trying too.
    fn contested_id(&self, choices: &mut dyn Choices) -> u32 {
        if self.style.has_few_rows() {
            choices.between(1, self.next_id)
        } else if choices.one_in(2) {
            self.some_id(choices)
        } else {
            10_000 + choices.below(3)
        }
    }

    pub(super) fn insert_one(&mut self, choices: &mut dyn Choices) -> Statement {
        let id = if choices.one_in(3) { self.contested_id(choices) } else { self.next_id };
        self.fresh = Some((id, id));
        self.next_id += 1;
        let value = |column: &ColumnDef| match &self.long {
            Some(long) if column.name == BODY => long.any_body(choices),
            _ => self.value_of(&column.name, number(id)),
        };
        let source = InsertSource::Values(vec![self.columns.iter().map(value).collect()]);
        Statement::Insert(Box::new(Insert { returning: returning(choices), ..self.insert(source) }))
    }

    pub(super) fn upsert(&self, choices: &mut dyn Choices) -> Statement {
        let ids: Vec<_> = (0..choices.scaled(2)).map(|_| self.contested_id(choices)).collect();
        let mut conflict = OnConflict { target: ConflictTarget::Any, assignments: Vec::new(), filter: None };
        if let Some(arbiter) = self.indexes.iter().find(|index| index.unique).filter(|_| !choices.one_in(3)) {
            let of = |table: &str, name: &str| Expr::Column { table: Some(table.into()), name: name.into() };
            let column = choices.pick(&["v", "v", "v", "a", "a", "a", "id"]);
            conflict.target = ConflictTarget::Keys(
                arbiter.keys.iter().map(|key| key.expr.clone()).collect(),
                arbiter.predicate.clone(),
            );
            conflict.assignments.push(set(column, of(TABLE, "v").binary(BinaryOp::Add, of("excluded", "b"))));
            conflict.filter = choices.one_in(5).then(|| of(TABLE, "v").compare(CompareOp::Lt, number(2)));
        }
        Statement::Insert(Box::new(Insert {
            on_conflict: Some(conflict),
            returning: returning(choices),
            ..self.insert(self.values(ids.into_iter()))
        }))
    }

    /// Copies some rows under new ids. The scan must not come to the copies.
    pub(super) fn insert_from_table(&self, choices: &mut dyn Choices) -> Statement {
        let value = |name: &str| match name {
            "id" => Expr::column(name).binary(BinaryOp::Add, number(self.next_id)),
            _ => Expr::column(name),
        };
        let first = self.some_id(choices);
        let select = Select {
            items: self.columns.iter().map(|column| item(value(&column.name))).collect(),
            from: Some(Source::Table(TableRef::named(TABLE))),
            filter: Some(id_range(first, first + choices.below(4), false)),
            ..Select::default()
        };
        Statement::Insert(Box::new(self.insert(InsertSource::Select(Box::new(select)))))
    }

    /// The table that a write names, and its conditions. On a remote heap, one that reads the clock stays local.
    fn routed(&self, filter: Option<Expr>, choices: &mut dyn Choices) -> (TableRef, Option<Expr>) {
        let table =
            TableRef::named(if self.style.is_partition && choices.one_in(2) { PARENT } else { TABLE });
        if !self.style.local_conditions.is_some_and(|odds| choices.one_in(odds)) {
            return (table, filter);
        }
        let never =
            Expr::Is { operand: Box::new(Expr::call("now", Vec::new())), negated: false, test: IsTest::Null };
        let local = never
            .binary(BinaryOp::Or, Expr::column("id").compare(CompareOp::Ne, number(self.some_id(choices))));
        (table, filter.into_iter().chain([local]).reduce(|left, right| left.binary(BinaryOp::And, right)))
    }

    /// An UPDATE of `column`, or of any column.
    pub(super) fn update(&mut self, column: Option<&str>, choices: &mut dyn Choices) -> Statement {
        let any = |choices: &mut dyn Choices| {
            self.columns[choices.between(1, self.columns.len() as u32 - 1) as usize].name.as_str()
        };
        let first = column.unwrap_or_else(|| any(choices));
        let second = choices.one_in(5).then(|| any(choices)).filter(|second| *second != first);
        let assignments =
            [first].into_iter().chain(second).map(|column| self.assignment(column, choices)).collect();
        self.assigned = ["a", "b", "v"].into_iter().find(|it| *it == first).or(self.assigned);
        let filter = self.update_filter(choices);
        let (table, filter) = self.routed(filter, choices);
        Statement::Update(Box::new(Update { table, assignments, filter, returning: returning(choices) }))
    }

    pub(super) fn delete(&self, choices: &mut dyn Choices) -> Statement {
        let (table, filter) = self.routed(self.delete_filter(choices), choices);
        Statement::Delete(Box::new(Delete { table, filter, returning: returning(choices) }))
    }

    pub(super) fn vacuum(&self, choices: &mut dyn Choices) -> Statement {
        Statement::Vacuum(Vacuum {
            tables: vec![TABLE.into()],
            freeze: choices.one_in(self.style.freezes),
            disable_page_skipping: choices.one_in(12),
            index_cleanup: choices.pick(&[
                None,
                None,
                None,
                None,
                Some(IndexCleanup::On),
                Some(IndexCleanup::On),
                Some(IndexCleanup::Off),
            ]),
            truncate: choices.one_in(6).then_some(false),
            ..Vacuum::default()
        })
    }
}

/// A statement that takes an xid and does nothing else, which moves the horizon on.
pub(crate) fn take_xid() -> Statement {
    let has_xid = Expr::call("txid_current", Vec::new()).compare(CompareOp::Gt, number(0));
    Statement::Select(Box::new(Select { items: vec![item(has_xid)], ..Select::default() }))
}

/// A transaction that has a snapshot and no lock, so that no DDL waits for it.
pub(super) fn take_snapshot() -> [Statement; 2] {
    let query = Select { items: vec![item(number(1))], ..Select::default() };
    [Statement::Begin(Some(Isolation::RepeatableRead)), Statement::Select(Box::new(query))]
}
