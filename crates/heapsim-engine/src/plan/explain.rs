//! `EXPLAIN (COSTS OFF)`

mod analyze;
mod scan;
mod select;

use std::sync::Arc;

use heapsim_scenario::{
    Ident, ResultColumn, ResultSet, Scalar, SqlError, SqlResult, Statement, Type, Value, is_set_function,
};

pub(crate) use self::analyze::{Actual, only_scan};
use self::scan::scan_node;
use self::select::select_node;
use super::test_rank;
use crate::exec::{Callee, Input, ModifyKind, Plan, SelectPlan, SourcePlan};

#[derive(Default)]
struct Node {
    title: String,
    details: Vec<String>,
    init_plans: Vec<Node>,
    children: Vec<Node>,
}

impl Node {
    fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    fn over(title: impl Into<String>, child: Self) -> Self {
        Self { children: vec![child], ..Self::new(title) }
    }

    /// The node that stands for a scan whose WHERE clause is never true.
    fn nothing() -> Self {
        Self::new("Result").with("One-Time Filter", Some("false".into()))
    }

    /// It under the node that tests a one-time filter, if there is one.
    fn gated_by(self, filter: Option<String>) -> Self {
        if filter.is_some() { Self::over("Result", self).with("One-Time Filter", filter) } else { self }
    }

    fn disabled_if(mut self, is_disabled: bool) -> Self {
        self.details.splice(..0, is_disabled.then(|| "Disabled: true".to_owned()));
        self
    }

    fn with(mut self, label: &str, text: Option<String>) -> Self {
        self.details.extend(text.map(|text| format!("{label}: {text}")));
        self
    }

    fn write(&self, indent: Option<usize>, lines: &mut Vec<String>) {
        lines.push(indent.map_or(self.title.clone(), |indent| format!("{:indent$}->  {}", "", self.title)));
        let inner = indent.map_or(2, |indent| indent + 6);
        lines.extend(self.details.iter().map(|detail| format!("{:inner$}{detail}", "")));
        for (number, plan) in (1..).zip(&self.init_plans) {
            lines.push(format!("{:inner$}InitPlan {number}", ""));
            plan.write(Some(inner + 2), lines);
        }
        self.children.iter().for_each(|child| child.write(Some(inner), lines));
    }
}

fn joined(parts: Vec<String>, word: &str) -> Option<String> {
    if parts.len() > 1 { Some(format!("({})", parts.join(word))) } else { parts.into_iter().next() }
}

fn filter(conjuncts: &[Scalar], texts: &[&str]) -> Option<String> {
    let mut conjuncts: Vec<_> = conjuncts.iter().collect();
    conjuncts.sort_by_key(|it| test_rank(it));
    joined(conjuncts.iter().map(|it| it.explain_over(texts)).collect(), " AND ")
}

fn target(name: &str, alias: Option<&str>) -> String {
    match alias.filter(|alias| *alias != name) {
        Some(alias) => format!("{} {}", Ident(name), Ident(alias)),
        None => Ident(name).to_string(),
    }
}

/// Refuses a plan whose nodes are not those that PostgreSQL would have.
pub(crate) fn check_explainable(statement: &Statement, plan: &Plan) -> SqlResult<()> {
    let is_plain = |select: &SelectPlan| match &select.source {
        SourcePlan::Append(_) => false,
        SourcePlan::Calls(calls, _) => {
            calls.len() < 2
                && calls
                    .iter()
                    .all(|it| matches!(it.callee, Callee::Builtin(it) if is_set_function(it.name())))
        }
        SourcePlan::Table(_) | SourcePlan::Extremes(_) => true,
    };
    let is_plain = match plan {
        Plan::Select(select) => is_plain(select),
        Plan::Partitions(_) => false,
        Plan::Modify(modify) => {
            if let ModifyKind::Insert(Input::Select(select, _)) = &modify.kind {
                is_plain(select)
            } else {
                true
            }
        }
    };
    if !is_plain || statement.runs_others() {
        return Err(SqlError::unsupported(
            "EXPLAIN of a join, a subquery, a view, a user's function or several partitions",
        ));
    }
    Ok(())
}

fn node_of(plan: &Plan) -> Node {
    match plan {
        Plan::Partitions(_) => Node::new("Append"),
        Plan::Select(select) => select_node(select),
        Plan::Modify(modify) => {
            let (verb, child) = match &modify.kind {
                ModifyKind::Update(scan) => ("Update", scan_node(scan, scan.alias.as_deref())),
                ModifyKind::Delete(scan) => ("Delete", scan_node(scan, scan.alias.as_deref())),
                ModifyKind::Insert(Input::Select(select, _)) => ("Insert", select_node(select)),
                ModifyKind::Insert(Input::Values(rows)) if rows.len() == 1 => ("Insert", Node::new("Result")),
                ModifyKind::Insert(Input::Values(_) | Input::Routed) => {
                    ("Insert", Node::new("Values Scan on \"*VALUES*\""))
                }
            };
            let conflict = modify.on_conflict.as_ref();
            let named = conflict.filter(|it| it.names_arbiters).map(|it| &it.arbiters);
            let arbiters = named.map(|all| {
                all.iter().map(|&at| modify.table.indexes[at].name.as_str()).collect::<Vec<_>>().join(", ")
            });
            Node::over(format!("{verb} on {}", target(&modify.table.name, modify.alias.as_deref())), child)
                .with(
                    "Conflict Resolution",
                    conflict.map(|_| if modify.set.is_empty() { "NOTHING" } else { "UPDATE" }.into()),
                )
                .with("Conflict Arbiter Indexes", arbiters)
        }
    }
}

/// The plan as text. With `actual`, it has been run.
pub(crate) fn explain(plan: &Plan, is_verbose: bool, actual: Option<Actual>) -> SqlResult<ResultSet> {
    let mut node = node_of(plan);
    if is_verbose {
        analyze::make_verbose(&mut node, plan)?;
    }
    if let Some(actual) = actual {
        analyze::annotate(&mut node, plan, actual)?;
    }
    let mut lines = Vec::new();
    node.write(None, &mut lines);
    let columns = Arc::new([ResultColumn { name: "QUERY PLAN".into(), ty: Type::Text }]);
    Ok(ResultSet { columns, rows: lines.into_iter().map(|line| vec![Value::text(line)]).collect() })
}
