//! Telling whether two planners chose alike, and leaving them no choice.

use heapsim_engine::{BackendId, World};
use heapsim_scenario::{
    Command, Ident, IndexMethod, InsertSource, Parameter, Query, Select, Source, Statement,
};

use super::connection::Answer;

const SEQUENTIAL_ONLY: [(Parameter, u32); 4] = [
    (Parameter::EnableSeqScan, 1),
    (Parameter::EnableIndexScan, 0),
    (Parameter::EnableBitmapScan, 0),
    (Parameter::EnableTidScan, 0),
];

/// The EXPLAIN of a query that is one statement and scans a table.
pub(super) fn explain(query: &Query) -> Option<Query> {
    let [statement] = &*query.statements else { return None };
    let reads_table = |query: &Select| matches!(query.from, Some(Source::Table(_)));
    let scans = match statement {
        Statement::Select(query) | Statement::Declare { query, .. } => reads_table(query),
        Statement::Insert(insert) => {
            matches!(&insert.source, InsertSource::Select(query) if reads_table(query))
        }
        other => matches!(other, Statement::Update(_) | Statement::Delete(_)),
    };
    scans.then(|| Query::from([Statement::Explain(Box::new(statement.clone()))]))
}

/// Whether `query` has plans that no EXPLAIN shows: that of a CLUSTER, or those of a foreign key's queries.
pub(super) fn has_hidden_plans(world: &World, query: &Query) -> bool {
    let has_keys = world.catalog().all_definitions().any(|it| !it.extras.foreign_keys.is_empty());
    query.statements.iter().any(|statement| match statement {
        Statement::Insert(_) | Statement::Update(_) | Statement::Delete(_) | Statement::Copy(_) => has_keys,
        Statement::Utility(utility) => matches!(utility.command, Command::Cluster { .. }),
        _ => false,
    })
}

/// What of an EXPLAIN decides which pages are read, and in what order: the nodes, and how many conditions each
/// index tests.
fn outline(explained: &Answer) -> Vec<String> {
    let essence = |line: &String| match line.trim().split_once(": ") {
        None => Some(line.clone()),
        Some(("Index Cond", conditions)) => Some(conditions.matches(" AND ").count().to_string()),
        Some(_) => None,
    };
    explained.rows.iter().filter_map(essence).collect()
}

/// Whether both filters test the same columns, in another order. That decides which values are detoasted.
fn filters_are_reordered(server: &Answer, model: &Answer) -> bool {
    let first_words = |explained: &Answer| {
        let conditions = explained
            .rows
            .iter()
            .filter_map(|it| it.trim().strip_prefix("Filter: "))
            .flat_map(|it| it.split(" AND "));
        conditions
            .filter_map(|it| {
                it.split(|c: char| !c.is_alphanumeric()).find(|it| !it.is_empty()).map(String::from)
            })
            .collect::<Vec<_>>()
    };
    let [mut server, mut model] = [server, model].map(first_words);
    let differ = server != model;
    server.sort();
    model.sort();
    differ && server == model
}

/// Whether the plan takes rows in the order of a hash or GiST index, whose buckets and trees are not modelled.
fn has_unmodelled_order(world: &World, explained: &Answer) -> bool {
    let indexes = world.catalog().all_definitions().flat_map(|table| &table.indexes);
    let mut nodes = indexes
        .filter(|it| it.method != IndexMethod::Btree)
        .map(|it| format!("Scan using {} on ", Ident(&it.name)));
    nodes.any(|node| explained.rows.iter().any(|line| line.contains(&node)))
}

/// Says how the two sides would not run `query` in the same way, given their EXPLAINs of it.
pub(super) fn difference(world: &World, query: &Query, server: &Answer, model: &Answer) -> Option<String> {
    let text = |it: &Answer| {
        it.error.iter().chain(it.rows.iter().skip(1)).map(|line| format!("\n    {line}")).collect::<String>()
    };
    if outline(server) != outline(model) || filters_are_reordered(server, model) {
        return Some(format!(
            "The plans differ for {query}\n  server:{}\n  model:{}",
            text(server),
            text(model)
        ));
    }
    let order =
        || format!("The order of a hash or GiST index is not modelled, and decides {query}{}", text(model));
    has_unmodelled_order(world, model).then(order)
}

fn set_all(settings: [(Parameter, u32); 4]) -> Query {
    Query::from(settings.map(|(parameter, value)| Statement::Set {
        parameter,
        value: Some(value.into()),
        local: false,
    }))
}

/// The query that leaves only sequential scans, and the one that brings back `backend`'s present settings.
pub(super) fn force_sequential(world: &World, backend: BackendId) -> (Query, Query) {
    (
        set_all(SEQUENTIAL_ONLY),
        set_all(SEQUENTIAL_ONLY.map(|(parameter, _)| (parameter, world.parameter(backend, parameter)))),
    )
}
