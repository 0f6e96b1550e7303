//! Reading the catalog and the tables as a client would.

use std::sync::Arc;

use heapsim_engine::{BackendId, Catalog, Index, IndexState, Status, Table, Unobserved, World};
use heapsim_oracle::{self as oracle, FileNode, Reach, TableOid, Tuple, UniqueIndex};
use heapsim_scenario::{Expr, KeyAction, Reply, Select, SelectItem, Source, SqlError, Statement, TableRef};
use rustc_hash::FxHashMap;

use crate::{Invariant, Violation};

/// How many rows are fetched at a time, to stay within the limit on a result.
const BATCH_ROWS: u64 = 100_000;

fn reach_of(table: &Table, catalog: &Catalog, backend: BackendId) -> Reach {
    let is_passive = |action| matches!(action, KeyAction::NoAction | KeyAction::Restrict);
    let mut references = catalog.references_to(backend, table.oid).map(|it| it.1).peekable();
    let has_keys = references.peek().is_some() || !table.extras.foreign_keys.is_empty();
    let defaults =
        Statement::Select(Select::of_values(table.columns.iter().filter_map(|it| it.default.clone())).into());
    let calls = defaults.runs_others()
        || table.indexes.iter().any(|it| !it.calls.is_empty())
        || table.extras.checks.iter().any(|it| !it.condition.is_pure());
    let acts = references.any(|it| !is_passive(it.on_update) || !is_passive(it.on_delete))
        || !table.extras.triggers.is_empty();
    if calls || acts || table.columns.iter().any(|it| it.is_dropped) {
        Reach::Writes
    } else if has_keys {
        Reach::Locks
    } else {
        Reach::Plain
    }
}

fn views_of(catalog: &Catalog, backend: BackendId) -> Vec<String> {
    catalog.objects(backend).filter_map(|it| Some(it.as_relation()?.1.into())).collect()
}

fn describe(table: &Table, catalog: &Catalog, backend: BackendId) -> oracle::Table {
    let unique_index = |index: &Arc<Index>| UniqueIndex {
        name: index.name.clone(),
        keys: index.keys().iter().map(|key| key.value.clone()).collect(),
        predicate: index.predicate.clone(),
        is_valid: index.state == IndexState::Valid,
    };
    let column = |it: &heapsim_engine::Column| oracle::Column {
        default: it.default.clone(),
        missing: it.missing.clone(),
    };
    oracle::Table {
        oid: TableOid(table.oid.0),
        file: FileNode(table.file.number()),
        name: table.name.clone(),
        scope: table.scope.clone(),
        columns: table.columns.iter().map(column).collect(),
        index_names: table.indexes.iter().map(|index| index.name.clone()).collect(),
        unique_indexes: table.indexes.iter().filter(|index| index.unique).map(unique_index).collect(),
        triggers: catalog.trigger_assignments(backend, table),
        parent: table.parent().map(|oid| TableOid(oid.0)),
        reach: reach_of(table, catalog, backend),
    }
}

/// The tables that `backend` sees, as the oracle wants them.
pub fn describe_catalog(catalog: &Catalog, backend: BackendId) -> oracle::Catalog {
    oracle::Catalog {
        tables: catalog.tables(backend).map(|table| Arc::new(describe(table, catalog, backend))).collect(),
        views: views_of(catalog, backend),
    }
}

/// A definition and its description.
type Described = (Arc<Table>, Arc<oracle::Table>);

/// The catalog as each backend last saw it, so that it is described again only after DDL.
#[derive(Clone, Debug, Default)]
pub(super) struct Descriptions {
    version: u64,
    by_backend: Arc<Vec<Option<Arc<oracle::Catalog>>>>,
    /// The tables of the last catalog that was described. The next one mostly has the same.
    last: Arc<FxHashMap<FileNode, Described>>,
}

impl Descriptions {
    pub(super) fn of(&mut self, catalog: &Catalog, backend: BackendId) -> Arc<oracle::Catalog> {
        if std::mem::replace(&mut self.version, catalog.version()) != catalog.version() {
            self.by_backend = Arc::default();
        }
        if let Some(Some(known)) = self.by_backend.get(backend.index()) {
            return known.clone();
        }
        let described = |table: &Arc<Table>| match self.last.get(&FileNode(table.file.number())) {
            // A trigger's function can be replaced without a change to its table.
            Some(known)
                if Arc::ptr_eq(&known.0, table)
                    && known.1.triggers == catalog.trigger_assignments(backend, table)
                    && known.1.reach == reach_of(table, catalog, backend) =>
            {
                known.clone()
            }
            _ => (table.clone(), Arc::new(describe(table, catalog, backend))),
        };
        let tables: Vec<Described> = catalog.tables(backend).map(described).collect();
        let seen = Arc::new(oracle::Catalog {
            tables: tables.iter().map(|it| it.1.clone()).collect(),
            views: views_of(catalog, backend),
        });
        self.last = Arc::new(tables.into_iter().map(|it| (it.1.file, it)).collect());
        let by_backend = Arc::make_mut(&mut self.by_backend);
        by_backend.resize(by_backend.len().max(backend.index() + 1), None);
        by_backend[backend.index()] = Some(seen.clone());
        seen
    }
}

/// Runs a statement on a server that nobody else uses, and gives its rows.
fn ask(server: &mut World, statement: Statement) -> Result<Vec<Tuple>, SqlError> {
    let client = BackendId(0);
    server.submit(client, &[statement].into());
    while server.status(client) == Status::Runnable {
        server.step(client, None, &mut Unobserved);
    }
    match server.take_replies(client).pop() {
        Some((_, Reply::Error(error))) => Err(error),
        Some((_, Reply::Rows(result))) => Ok(result.rows.into_iter().map(|row| Tuple(row.into())).collect()),
        _ => Ok(Vec::new()),
    }
}

fn read_table(server: &mut World, table: &Table) -> Result<Vec<Tuple>, SqlError> {
    let items = table.scope[..=table.ctid_position()]
        .iter()
        .map(|it| SelectItem::Expr(Expr::column(&it.name), None))
        .collect();
    let query = Box::new(Select {
        items,
        from: Some(Source::Table(TableRef::named(&table.name))),
        ..Select::default()
    });
    ask(server, Statement::Begin(None))?;
    ask(server, Statement::Declare { cursor: "rows".into(), query, scroll: Some(false) })?;
    let mut rows = Vec::new();
    loop {
        let batch =
            ask(server, Statement::Fetch { cursor: "rows".into(), count: Some(BATCH_ROWS), discard: false })?;
        if batch.is_empty() {
            return ask(server, Statement::Commit).map(|_| rows);
        }
        rows.extend(batch);
    }
}

/// A table with all its rows.
type Contents = (Arc<oracle::Table>, Vec<Tuple>);

/// What queries find in a primary that has just recovered. They run on a copy, since reading sets hints and prunes.
pub(super) fn read_tables(
    world: &World,
    descriptions: &mut Descriptions,
) -> Result<Vec<Contents>, Box<Violation>> {
    let (mut server, catalog) = (world.copy_at_rest(), descriptions.of(world.catalog(), BackendId(0)));
    let mut contents = Vec::new();
    for (table, described) in world.catalog().tables(BackendId(0)).zip(&catalog.tables) {
        if table.partition_key.is_none() {
            let rows = read_table(&mut server, table).map_err(|error| {
                Violation::new(
                    Invariant::Durable,
                    format!("after a crash, {} cannot be read: {error}", table.name),
                )
            })?;
            contents.push((described.clone(), rows));
        }
    }
    Ok(contents)
}
