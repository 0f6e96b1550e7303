//! The table of a run and its indexes, sized from the block.
//!
//! `id`, `a` and `b` are integers to search by and `v` one that is rarely indexed. `k` is a long key, so that
//! few entries fill a leaf, and `pad` is filler, so that few rows fill a page.

use heapsim_page::BlockSize;
use heapsim_scenario::{
    BinaryOp, ColumnDef, CompareOp, CreateIndex, CreateTable, Expr, IndexMethod, IndexOptions, Insert,
    InsertSource, KeyConstraint, Name, Ordered, PartitionBound, Partitioning, Query, Statement, Storage,
    TableOptions, TableRef, TriggerFunction, Type, Update,
};

use super::Theme;
use super::aim::Aim;
use super::dimensions::Dimensions;
use super::expressions::{number, set};
use super::feature::Feature;
use super::long::LongValues;
use super::statements::take_xid;
use super::style::{Servers, Style};
use crate::Choices;

pub(super) const TABLE: &str = "t";
/// The parent of `t` and `u`, if they are partitions.
pub(super) const PARENT: &str = "p";

/// Columns of the other types, some of which a table has.
const EXTRAS: [(&str, Type); 7] = [
    ("flag", Type::Bool),
    ("n", Type::Numeric(None)),
    ("code", Type::Char(Some(3))),
    ("name", Type::Varchar(Some(12))),
    ("at", Type::Timestamp),
    ("tags", Type::Int4Array),
    ("doc", Type::Jsonb),
];

#[derive(Clone)]
pub(super) struct Schema {
    pub(super) style: Style,
    pub(super) columns: Vec<ColumnDef>,
    /// The indexes that exist or that some step will try to make, the primary key included.
    pub(super) indexes: Vec<CreateIndex>,
    pub(super) has_primary_key: bool,
    /// How many columns steps have tried to add.
    pub(super) added_columns: u32,
    /// Whether a logical slot needs its old rows.
    pub(super) is_catalog: bool,
    fillfactor: Option<u8>,
    /// The length of `k` before its digits, and the usual length of `pad`.
    pub(super) key_length: u32,
    pub(super) pad_length: u32,
    /// A length of `pad` with which a row takes most of a page.
    pub(super) full_pad_length: u32,
    pub(super) long: Option<LongValues>,
    /// How many values `a`, `b` and `k` each take.
    pub(super) cardinalities: [u32; 3],
    /// Whether `a` rises with `id` rather than cycling.
    pub(super) clustered: bool,
    pub(super) rows_per_page: u32,
    /// The rows loaded, and one past the highest `id` used so far.
    pub(super) rows: u32,
    pub(super) next_id: u32,
    /// The first of the rows that sessions meet on.
    pub(super) first_hot: u32,
    /// The ids that the last INSERT had, until a write has been aimed at them.
    pub(super) fresh: Option<(u32, u32)>,
    /// The integer column that was last assigned to.
    pub(super) assigned: Option<&'static str>,
    /// Only a branch has one.
    pub(super) aim: Option<Aim>,
    /// How many indexes have been taken out of `indexes`, whose names are not used again.
    pub(super) forgotten_indexes: usize,
}

fn first_column(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Column { name, .. } => Some(name),
        Expr::Binary(_, left, right) => first_column(left).or_else(|| first_column(right)),
        Expr::Call(call) => call.args.iter().find_map(first_column),
        _ => None,
    }
}

/// How many values a column takes. In a miniature, equal keys reach from one leaf to the next.
fn cardinality(style: Style, rows: u32, choices: &mut dyn Choices) -> u32 {
    if style.is_miniature { choices.pick(&[2, 2, 3, 3, rows.max(4)]) } else { choices.scaled(rows * 2) }
}

impl Schema {
    pub(super) fn draw(size: BlockSize, style: Style, choices: &mut dyn Choices) -> Self {
        let Dimensions { is_narrow, key_length, pad_length, fillfactor, rows_per_page, rows } =
            Dimensions::draw(size.bytes() as u32, style, choices);
        let mut columns = vec![ColumnDef::new("id", Type::Int4), ColumnDef::new("a", Type::Int4)];
        columns.push(ColumnDef::new("b", choices.pick(&[Type::Int4, Type::Int8, Type::Int2])));
        columns.push(ColumnDef::new("v", choices.pick(&[Type::Int4, Type::Int2])));
        if !is_narrow {
            let key_storage = choices.pick(&[
                Some(Storage::Plain),
                Some(if style.is_miniature { Storage::External } else { Storage::Plain }),
                Some(Storage::External),
                None,
            ]);
            let key_storage = style.keys_per_leaf.map_or(key_storage, |_| {
                Some(if style.has_toasted_keys { Storage::External } else { Storage::Plain })
            });
            let key_type = if style.has_padded_keys { Type::Char(None) } else { Type::Text };
            columns.push(ColumnDef { storage: key_storage, ..ColumnDef::new("k", key_type) });
            let pad_storage = choices.pick(&[
                None,
                Some(Storage::Plain),
                Some(Storage::Plain),
                Some(Storage::External),
                Some(Storage::Main),
            ]);
            // Uncompressed filler sends a few rows' updates to other pages.
            let is_crowded = style.is_miniature
                || (matches!(style.theme, Theme::Contention | Theme::Locks) && choices.one_in(2));
            let pad_storage = if is_crowded { Some(Storage::Plain) } else { pad_storage };
            columns.push(ColumnDef { storage: pad_storage, ..ColumnDef::new("pad", Type::Text) });
            let variety = choices.pick(style.odds().extras);
            columns.extend(
                EXTRAS.iter().filter(|_| choices.one_in(variety)).map(|&(name, ty)| ColumnDef::new(name, ty)),
            );
        }
        let long = style.has_long_values.then(|| LongValues::draw(size, choices));
        long.iter().for_each(|long| long.add_columns(&mut columns));
        // The order decides the padding between columns.
        for _ in 0..choices.below(3) {
            let last = columns.len() as u32 - 1;
            columns.swap(choices.between(1, last) as usize, choices.between(1, last) as usize);
        }
        Self {
            style,
            columns,
            indexes: Vec::new(),
            is_catalog: style.servers == Servers::Standby && choices.one_in(8),
            has_primary_key: style.feature == Some(Feature::ForeignKey)
                || (!choices.one_in(style.odds().no_primary_key) && !style.is_partition),
            added_columns: 0,
            fillfactor,
            key_length,
            pad_length,
            full_pad_length: size.bytes() as u32 * 4 / 5 - key_length,
            long,
            cardinalities: [(); 3].map(|()| cardinality(style, rows, choices)),
            clustered: choices.one_in(style.odds().clustered) && style.parked_readers == 0,
            rows_per_page,
            rows,
            next_id: 1,
            first_hot: choices.between(1, rows),
            fresh: None,
            assigned: None,
            aim: None,
            forgotten_indexes: 0,
        }
    }

    pub(super) fn next_index_name(&self) -> Option<Name> {
        Some(format!("t_{}", self.forgotten_indexes + self.indexes.len() + 1))
    }

    pub(super) fn has(&self, column: &str) -> bool {
        self.columns.iter().any(|it| it.name == column)
    }

    /// A column that some index uses in any way.
    pub(super) fn indexed_column(&self, choices: &mut dyn Choices) -> Option<String> {
        let index = self.some_index(choices)?;
        let mut columns = index.include.clone();
        for expr in index.keys.iter().map(|key| &key.expr).chain(&index.predicate) {
            columns.extend(first_column(expr).map(Into::into));
        }
        Some(choices.pick(&columns))
    }

    /// The keys and method of an index on one of the other types.
    fn extra_key(&self, choices: &mut dyn Choices) -> Option<(Expr, IndexMethod)> {
        let (name, ty) = choices.pick(&EXTRAS);
        let column = Expr::column(name);
        self.has(name).then(|| match ty {
            Type::Int4Array => (column, IndexMethod::Gin),
            Type::Jsonb if choices.one_in(2) => (column, IndexMethod::Gin),
            Type::Jsonb => (column.binary(BinaryOp::JsonFieldText, Expr::text("name")), IndexMethod::Btree),
            Type::Varchar(_) if choices.one_in(2) => (Expr::call("lower", vec![column]), IndexMethod::Btree),
            Type::Numeric(_) if choices.one_in(3) => {
                (column.binary(BinaryOp::Add, number(0)), IndexMethod::Btree)
            }
            _ => (column, choices.pick(&[IndexMethod::Btree, IndexMethod::Btree, IndexMethod::Hash])),
        })
    }

    /// Adds an index to those that queries aim at, and returns its statement.
    pub(super) fn draw_index(&mut self, choices: &mut dyn Choices) -> CreateIndex {
        let odds = self.style.odds();
        let (first, second) = choices.pick(&[("a", "b"), ("b", "a"), ("id", "a"), ("a", "id"), ("b", "v")]);
        // Only the other columns have runs of equal keys.
        let first = if self.style.has_few_leaves() && first == "id" { "b" } else { first };
        // An index on what has just changed meets chains whose versions differ in its key.
        let first =
            self.assigned.filter(|it| *it != second && choices.one_in(odds.assigned_key)).unwrap_or(first);
        let long = if self.has("k") { "k" } else { second };
        let tens = || {
            Expr::column(first)
                .binary(BinaryOp::Subtract, Expr::column(first).binary(BinaryOp::Modulo, number(10)))
        };
        let mut index =
            CreateIndex { name: self.next_index_name(), table: TABLE.into(), ..CreateIndex::default() };
        let mut keys = vec![Expr::column(first)];
        let shape = match self.style.keys_per_leaf {
            Some(_) if self.style.is_miniature => choices.pick(&[4, 4, 6, 10, 10, 10, 10, 12]),
            Some(_) => choices.pick(&[4, 6, 8, 10, 4, 10, 12]),
            None if matches!(self.style.theme, Theme::Keys | Theme::Builds) => {
                choices.pick(&[0, 0, 0, 0, 3, 6, 10, 11, 12, 14])
            }
            None => choices.below(16),
        };
        match shape {
            _ if self.style.method != IndexMethod::Btree
                && choices.below(4) < if self.style.theme == Theme::Keys { 2 } else { 3 } =>
            {
                index.method = self.style.method
            }
            0..=2 => {}
            3 => keys.push(Expr::column(second)),
            4 | 5 => keys.push(Expr::column(long)),
            6 | 7 => keys = vec![Expr::column(long)],
            8 | 9 => keys.insert(0, Expr::column(long)),
            10 if self.style.is_miniature => index.include.push(long.into()),
            10 => index.include.push(choices.pick(&[long, long, second]).into()),
            11 => keys = vec![tens()],
            12 | 13 => {
                index.unique = true;
                keys = choices
                    .pick(&[&["id"][..], &["id", long], &[long, "id"]])
                    .iter()
                    .map(|it| Expr::column(*it))
                    .collect();
                keys.dedup();
            }
            14 => index.method = choices.pick(&[IndexMethod::Gist, IndexMethod::Brin, IndexMethod::Hash]),
            _ => {}
        }
        if let Some((key, method)) =
            self.extra_key(choices).filter(|_| !index.unique && index.include.is_empty())
        {
            (keys, index.method) = (vec![key], method);
        }
        if let Some(long) = self.long.as_ref().filter(|_| !index.unique && !choices.one_in(4)) {
            (keys, index.include, index.method) = long.index(first, choices);
        }
        let is_btree = index.method == IndexMethod::Btree;
        let ordered = |expr| match is_btree && choices.one_in(8) {
            true => Ordered { expr, descending: choices.one_in(2), nulls_first: choices.one_in(2) },
            false => Ordered::ascending(expr),
        };
        index.keys = keys.into_iter().map(ordered).collect();
        if choices.one_in(odds.predicate) {
            index.predicate = Some(
                Expr::column(choices.pick(&["v", "b"])).compare(CompareOp::Lt, number(choices.between(1, 3))),
            );
        }
        index.options = match index.method {
            IndexMethod::Btree => IndexOptions {
                fillfactor: choices.one_in(4).then(|| choices.pick(&[100, 50, 10])),
                deduplicate_items: choices.one_in(8).then_some(false),
                ..IndexOptions::default()
            },
            IndexMethod::Brin => IndexOptions {
                pages_per_range: Some(choices.scaled(if self.style.is_miniature { 1 } else { 4 })),
                ..IndexOptions::default()
            },
            _ => IndexOptions::default(),
        };
        self.indexes.push(index.clone());
        index
    }

    /// An index to build while the table is in use. Its key cannot always be computed, so the build may fail.
    pub(super) fn draw_late_index(&mut self, choices: &mut dyn Choices) -> CreateIndex {
        let mut index = CreateIndex {
            concurrently: !choices.one_in(self.style.odds().plain_build),
            ..self.draw_index(choices)
        };
        if index.method == IndexMethod::Btree && choices.one_in(10) {
            index.keys.push(Ordered::ascending(number(100).binary(BinaryOp::Divide, Expr::column("v"))));
        }
        index
    }

    /// Makes `table` a partition, beside another whose few rows have the same TIDs as its first.
    fn partitioned(table: CreateTable, by_range: bool) -> Vec<Statement> {
        let key = ColumnDef { default: Some(number(0)), ..ColumnDef::new("part", Type::Int4) };
        let columns = table.columns.iter().cloned().chain([key]).collect();
        let strategy = if by_range { Partitioning::ByRange } else { Partitioning::ByList };
        let partitioning = Some(strategy("part".into()));
        let bounds = |key: u32| {
            if by_range {
                PartitionBound::Range(Some(number(key)), Some(number(key + 1)))
            } else {
                PartitionBound::List(vec![number(key)])
            }
        };
        let parent = CreateTable { name: PARENT.into(), columns, partitioning, ..CreateTable::default() };
        let partition = |name: &str, bound| CreateTable {
            name: name.into(),
            columns: Vec::new(),
            partitioning: Some(Partitioning::Of(PARENT.into(), bounds(bound))),
            ..table.clone()
        };
        let rows = (1..=3).map(|id| [900 + id, id, id, 0, 1].map(number).into()).collect();
        let columns = ["id", "a", "b", "v", "part"].map(Into::into).into();
        let insert = Insert {
            table: TableRef::named("u"),
            columns,
            source: InsertSource::Values(rows),
            on_conflict: None,
            returning: Vec::new(),
        };
        let tables =
            [parent, partition(TABLE, 0), partition("u", 1)].map(|it| Statement::CreateTable(Box::new(it)));
        tables.into_iter().chain([Statement::Insert(Box::new(insert))]).collect()
    }

    /// The queries that make and fill the table.
    pub(super) fn setup(&mut self, choices: &mut dyn Choices) -> Vec<Query> {
        let mut table =
            CreateTable { name: TABLE.into(), columns: self.columns.clone(), ..CreateTable::default() };
        table.columns.splice(1..1, self.spare_columns());
        table.options = TableOptions {
            fillfactor: self.fillfactor,
            user_catalog_table: self.is_catalog.then_some(true),
            ..TableOptions::default()
        };
        if self.has_primary_key {
            table.keys.push(KeyConstraint {
                primary: true,
                columns: vec!["id".into()],
                ..KeyConstraint::default()
            });
            self.indexes.push(CreateIndex {
                unique: true,
                keys: vec![Ordered::ascending(Expr::column("id"))],
                ..CreateIndex::default()
            });
        }
        let mut statements = vec![self.insert_series(self.rows, 1)];
        self.fresh = None;
        let odds = self.style.odds();
        for _ in 0..choices.pick(odds.index_counts) {
            // Before the load it grows by splits, and after it by a sorted build.
            let place = if choices.one_in(2) { 0 } else { statements.len() };
            statements.insert(place, Statement::CreateIndex(Box::new(self.draw_index(choices))));
        }
        if choices.one_in(odds.trigger) {
            let column = choices.pick(&["v", "a"]);
            let assignments = vec![set(
                column,
                Expr::Column { table: Some("old".into()), name: "v".into() }.binary(BinaryOp::Add, number(1)),
            )];
            let function = TriggerFunction { name: "touch".into(), or_replace: true, assignments };
            statements.push(Statement::CreateFunction(Box::new(function)));
            statements.push(Statement::CreateTrigger {
                name: "touch".into(),
                table: TABLE.into(),
                function: "touch".into(),
            });
        }
        // A table with a past has dead line pointers, free slots and deleted index pages from the start. One
        // with long values has none, because an index may refuse an update.
        for _ in 0..if self.style.has_long_values { 0 } else { self.style.history } {
            statements.extend(match choices.below(4) {
                0 => vec![self.delete(choices)],
                1 => vec![self.update(None, choices)],
                // An emptied index page is free only after a second VACUUM, with a newer horizon.
                _ => vec![self.delete(choices), self.vacuum(choices), take_xid(), self.vacuum(choices)],
            });
        }
        if !choices.one_in(3) {
            statements.push(self.vacuum(choices));
        }
        if self.style.has_toasted_keys || choices.one_in(odds.last_update) {
            let assignments = vec![self.assignment("v", choices)];
            statements.push(Statement::Update(Box::new(Update {
                table: TableRef::named(TABLE),
                assignments,
                filter: None,
                returning: Vec::new(),
            })));
        } else if (choices.one_in(2) || self.style.parked_readers > 0 || self.style.has_few_leaves())
            && (self.rows > 2 || !self.style.is_miniature)
        {
            statements.push(self.delete(choices));
        }
        if self.style.feature == Some(Feature::ForeignKey) {
            statements.extend(self.create_child(choices));
        }
        let tables = if self.style.is_partition {
            Self::partitioned(table, choices.one_in(2))
        } else {
            vec![Statement::CreateTable(Box::new(table))]
        };
        tables.into_iter().chain(statements).map(|it| Query::from([it])).collect()
    }
}
