//! Generated queries.

use heapsim_scenario::{
    Call, CompareOp, CreateIndex, Expr, IndexMethod, Ordered, RowLockMode, Select, Source, Statement,
    TableRef, WaitPolicy,
};

use super::Theme;
use super::expressions::{number, whole_index, within_predicate};
use super::long::BODY;
use super::schema::{Schema, TABLE};
use super::statements::item;
use crate::Choices;

/// `value`, which is one of `key`'s, in a short form. A long key is shown by its end, which is where keys differ.
fn shown(key: &Expr, value: Expr) -> Expr {
    if *key == Expr::column("k") {
        Expr::call("right", vec![value, number(4)])
    } else if *key == Expr::column(BODY) {
        Expr::call("md5", vec![value])
    } else {
        value
    }
}

fn reversed(key: &Ordered) -> Ordered {
    Ordered { expr: key.expr.clone(), descending: !key.descending, nulls_first: !key.nulls_first }
}

/// `query` in the order of some leading keys of `index`, mostly backwards.
///
/// A server that sorts may put equal keys in any order. So either `ctid` breaks the ties, or nothing that is shown tells
/// tied rows apart.
fn in_index_order(query: Select, index: &CreateIndex, choices: &mut dyn Choices) -> Select {
    let keys = &index.keys[..choices.between(1, index.keys.len() as u32) as usize];
    let mut order_by: Vec<_> =
        if choices.one_in(5) { keys.to_vec() } else { keys.iter().map(reversed).collect() };
    let ctid = || Expr::column("ctid");
    // Equal values of `n` can differ in their scale.
    let n = Expr::column("n");
    if choices.one_in(4) || keys.iter().any(|key| key.expr == n || key.expr.children().contains(&&n)) {
        order_by.push(Ordered::ascending(ctid()));
        return Select { items: [ctid(), Expr::column("v")].map(item).into(), order_by, ..query };
    }
    let needs_heap = choices.one_in(2).then(|| ctid().compare(CompareOp::Gt, Expr::text("(0,0)")));
    let items = keys.iter().map(|key| shown(&key.expr, key.expr.clone())).chain(needs_heap);
    Select { items: items.map(item).collect(), order_by, ..query }
}

/// `query` for the least or the greatest value of a key of `index`, or for both.
fn for_extremes(query: Select, index: &CreateIndex, choices: &mut dyn Choices) -> Select {
    let key = &index.keys[if choices.one_in(4) { index.keys.len() - 1 } else { 0 }].expr;
    let names = match key {
        Expr::Column { name, .. } if name == "flag" => ["bool_and", "bool_or"],
        Expr::Column { name, .. } if name == "doc" => return query,
        _ => ["min", "max"],
    };
    let chosen = choices.pick(&[&names[..1], &names[1..], &names[1..], &names[..]]);
    let items = chosen.iter().map(|name| item(shown(key, Expr::call(*name, vec![key.clone()]))));
    Select { items: items.collect(), ..query }
}

/// A query that takes every row whose locks let it, and so shows a lock that has been lost.
pub(super) fn lock_free_rows(mode: RowLockMode) -> Statement {
    Statement::Select(Box::new(Select {
        items: vec![item(Expr::column("id"))],
        from: Some(Source::Table(TableRef::named(TABLE))),
        locking: Some((mode, WaitPolicy::Skip)),
        ..Select::default()
    }))
}

impl Schema {
    /// A query that needs the heap, or only an index's columns, or none at all. One that `streams` returns
    /// rows as its scan finds them.
    pub(super) fn query(&self, streams: bool, choices: &mut dyn Choices) -> Select {
        let index = self.some_index(choices);
        let plain_keys = index
            .iter()
            .flat_map(|index| &index.keys)
            .map(|key| &key.expr)
            .filter(|key| matches!(key, Expr::Column { .. }));
        let star = |name: &str, over: bool| {
            Expr::Call(Box::new(Call { name: name.into(), star: !over, over, ..Call::default() }))
        };
        let items: Vec<_> = match choices.below(6) {
            0 | 1 if plain_keys.clone().next().is_some() => {
                plain_keys.map(|key| shown(key, key.clone())).collect()
            }
            2 | 3 => vec![if streams { star("row_number", true) } else { star("count", false) }],
            4 if self.has("pad") => vec![Expr::column("id"), Expr::call("length", vec![Expr::column("pad")])],
            _ => ["ctid", "id", "a", "v"].map(Expr::column).into(),
        };
        let from = Some(Source::Table(TableRef::named(TABLE)));
        let limit = (!streams && choices.one_in(8)).then(|| number(choices.scaled(8)));
        let query = Select {
            items: items.into_iter().map(item).collect(),
            from,
            filter: self.query_filter(index, choices),
            limit,
            ..Select::default()
        };
        match (index.filter(|index| index.method == IndexMethod::Btree), choices.below(12)) {
            (Some(index), 0 | 1) => in_index_order(query, index, choices),
            (Some(index), 2) if !streams => for_extremes(query, index, choices),
            _ => query,
        }
    }

    /// A query that streams some or all of an index, or a run of equal keys in it.
    pub(super) fn parked_query(&self, choices: &mut dyn Choices) -> Select {
        let walk = self.index_walk(choices);
        let Some(index) = self.some_index(choices) else { return walk };
        match choices.below(8) {
            0 if walk.order_by.is_empty() => {
                Select { filter: Some(self.condition_for(index, choices)), ..walk }
            }
            1..=3 => self.equal_keys(index, choices).unwrap_or(walk),
            _ => walk,
        }
    }

    /// A query that streams the rows that share one key of `index`, if that starts with a column.
    fn equal_keys(&self, index: &CreateIndex, choices: &mut dyn Choices) -> Option<Select> {
        let key @ Expr::Column { name, .. } = &index.keys[0].expr else { return None };
        let equal = key.clone().compare(CompareOp::Eq, self.value_of(name, number(self.some_id(choices))));
        Some(Select {
            items: vec![item(Expr::column("v"))],
            from: Some(Source::Table(TableRef::named(TABLE))),
            filter: Some(within_predicate(index, equal)),
            ..Select::default()
        })
    }

    /// A query to scroll through. Only a run of equal keys takes a cursor through a hash index.
    pub(super) fn scrolling_query(&self, choices: &mut dyn Choices) -> Select {
        let index = self.some_index(choices).filter(|it| it.method == IndexMethod::Hash);
        match index.and_then(|it| self.equal_keys(it, choices)) {
            Some(query) => Select { items: ["ctid", "id"].map(Expr::column).map(item).into(), ..query },
            None => self.query(true, choices),
        }
    }

    /// For each of the newest indexes, a query for all its keys.
    pub(super) fn key_walks(&self) -> Vec<Select> {
        let walk = |index: &CreateIndex| {
            Some(Select {
                items: index.keys.iter().map(|key| item(shown(&key.expr, key.expr.clone()))).collect(),
                from: Some(Source::Table(TableRef::named(TABLE))),
                filter: Some(whole_index(index)?),
                ..Select::default()
            })
        };
        self.indexes.iter().rev().filter_map(walk).take(3).collect()
    }

    /// A query that streams all of some index, and mostly needs nothing from the heap.
    pub(super) fn index_walk(&self, choices: &mut dyn Choices) -> Select {
        let numbers = Expr::Call(Box::new(Call { name: "row_number".into(), over: true, ..Call::default() }));
        let odds = self.style.odds().special_walk;
        let items = vec![item(if choices.one_in(odds) { Expr::column("v") } else { numbers })];
        let index = self.some_index(choices);
        let (from, filter) = (Some(Source::Table(TableRef::named(TABLE))), index.and_then(whole_index));
        let query = Select { items, from, filter, ..Select::default() };
        match index.filter(|index| index.method == IndexMethod::Btree && choices.one_in(odds)) {
            Some(index) => in_index_order(query, index, choices),
            None => query,
        }
    }

    pub(super) fn locking_query(&self, choices: &mut dyn Choices) -> Select {
        use RowLockMode::{KeyShare, NoKeyUpdate, Share, Update};
        let mode = if choices.one_in(if self.style.theme == Theme::Locks { 2 } else { 4 }) {
            choices.pick(&[KeyShare, Share, NoKeyUpdate, Update])
        } else {
            self.style.lock_mode
        };
        let policy = choices.pick(&[
            WaitPolicy::Block,
            WaitPolicy::Block,
            WaitPolicy::Block,
            WaitPolicy::Skip,
            WaitPolicy::Error,
        ]);
        let order_by = if choices.one_in(8) {
            let [id, ctid] = ["id", "ctid"].map(|it| Ordered::ascending(Expr::column(it)));
            vec![if choices.one_in(3) { reversed(&id) } else { id }, ctid]
        } else {
            Vec::new()
        };
        let items = vec![item(Expr::column("id")), item(Expr::column("v"))];
        Select {
            items,
            order_by,
            offset: choices.one_in(24).then(|| number(1)),
            locking: Some((mode, policy)),
            filter: self.lock_filter(choices),
            ..self.query(false, choices)
        }
    }
}
