//! The nodes of a query above its scan.

use std::sync::Arc;

use heapsim_scenario::{Ident, Scalar, SortKey};

use super::scan::scan_node;
use super::{Node, filter, joined, target};
use crate::exec::{Aggregation, Callee, FromCall, SelectPlan, SourcePlan};
use crate::plan::ScanPlan;

/// How the values of a node's row are shown.
struct Shown {
    texts: Vec<String>,
    /// The names of the query's input columns.
    inputs: Vec<String>,
}

impl Shown {
    fn text(&self, value: &Scalar) -> String {
        value.explain_over(&self.texts.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// A sort key, which is bracketed unless it is one of the input columns.
    fn key(&self, key: &Scalar) -> String {
        let text = self.text(key);
        if self.inputs.contains(&text) { text } else { format!("({text})") }
    }

    fn sort_key(&self, key: &SortKey) -> String {
        let nulls = match (key.descending, key.nulls_first) {
            (false, true) => " NULLS FIRST",
            (true, false) => " NULLS LAST",
            _ => "",
        };
        format!("{}{}{nulls}", self.key(&key.value), if key.descending { " DESC" } else { "" })
    }

    fn conjunction(&self, condition: Option<&Scalar>) -> Option<String> {
        joined(condition?.conjuncts().iter().map(|it| self.text(it)).collect(), " AND ")
    }

    /// `input` with the sort that it needs, if it has only the `presorted` first keys of `order`.
    fn sorted(&self, input: Node, order: &[SortKey], presorted: usize, allows_sort: bool) -> Node {
        let list = |keys: Vec<String>| Some(keys.join(", ")).filter(|it| !it.is_empty());
        let node = match presorted {
            _ if presorted == order.len() => return input,
            0 => Node::over("Sort", input).disabled_if(!allows_sort),
            _ => Node::over("Incremental Sort", input),
        };
        node.with("Sort Key", list(order.iter().map(|key| self.sort_key(key)).collect()))
            .with("Presorted Key", list(order[..presorted].iter().map(|key| self.key(&key.value)).collect()))
    }
}

/// The first row of each scan. The table has a name of its own in each after the first.
fn init_plans(scans: &[Arc<ScanPlan>]) -> Vec<Node> {
    let node = |(at, scan): (usize, &Arc<ScanPlan>)| {
        let name = scan.alias.as_ref().unwrap_or(&scan.table.name);
        let alias = if at == 0 { name.clone() } else { format!("{name}_{at}") };
        Node::over("Limit", scan_node(scan, Some(&alias)))
    };
    scans.iter().enumerate().map(node).collect()
}

fn source_node(plan: &SelectPlan, names: &[&str]) -> Node {
    match &plan.source {
        SourcePlan::Table(scan) => scan_node(scan, scan.alias.as_deref()),
        SourcePlan::Extremes(scans) => Node::new("Result").disabled_if(scans.iter().any(|it| it.is_disabled)),
        SourcePlan::Append(_) => Node::new("Append"),
        SourcePlan::Calls(calls, quals) if quals.is_never_true && !calls.is_empty() => Node::nothing(),
        SourcePlan::Calls(calls, quals) => match calls.first() {
            Some(call @ FromCall { callee: Callee::Builtin(function), .. }) => {
                Node::new(format!("Function Scan on {}", target(function.name(), Some(&call.alias))))
                    .with("Filter", filter(&quals.conjuncts, names))
                    .gated_by(filter(&quals.one_time, names))
            }
            _ => Node::new("Result")
                .with("One-Time Filter", filter(&[&quals.one_time[..], &quals.conjuncts].concat(), names)),
        },
    }
}

/// `input` with the node that groups its rows, if any. `shown` then describes the groups.
fn grouped(plan: &SelectPlan, mut input: Node, names: &[&str], shown: &mut Shown) -> Node {
    let Some(grouping) = &plan.select.grouping else { return input };
    if let SourcePlan::Extremes(scans) = &plan.source {
        shown.texts = (1..=scans.len()).map(|number| format!("(InitPlan {number}).col1")).collect();
        return input.with("One-Time Filter", shown.conjunction(grouping.having.as_ref()));
    }
    let mut keys: Vec<_> = grouping.keys.iter().map(|key| shown.text(key)).collect();
    let mut listed = keys.clone();
    if let (SourcePlan::Table(scan), false) = (&plan.source, plan.aggregation == Aggregation::Hashed) {
        input = shown.sorted(input, &scan.order, scan.presorted, plan.allows_sort);
        listed = scan.order.iter().map(|key| shown.text(&key.value)).collect();
    }
    keys.extend(grouping.aggregates.iter().map(|it| it.explain(names)));
    shown.texts = keys;
    let listed = Some(listed.join(", ")).filter(|it| !it.is_empty());
    let node = match plan.aggregation {
        Aggregation::Plain => Node::over("Aggregate", input),
        Aggregation::Hashed => Node::over("HashAggregate", input).with("Group Key", listed),
        Aggregation::Sorted if grouping.aggregates.is_empty() => {
            Node::over("Group", input).with("Group Key", listed)
        }
        Aggregation::Sorted => Node::over("GroupAggregate", input).with("Group Key", listed),
        Aggregation::Unique => Node::over("Unique", input),
    };
    node.with("Filter", shown.conjunction(grouping.having.as_ref()))
}

pub(super) fn select_node(plan: &SelectPlan) -> Node {
    let (select, names) = (&plan.select, plan.input_names());
    let inputs: Vec<_> = names.iter().map(|name| Ident(name).to_string()).collect();
    let mut shown = Shown { texts: inputs.clone(), inputs };
    let source = source_node(plan, &shown.inputs.iter().map(String::as_str).collect::<Vec<_>>());
    let mut node = grouped(plan, source, &names, &mut shown);
    if select.numbered {
        node = Node::over("WindowAgg", node).with("Window", Some("w1 AS (ROWS UNBOUNDED PRECEDING)".into()));
        shown.texts.push("row_number() OVER w1".into());
    }
    node = shown.sorted(node, &select.order, plan.presorted, plan.allows_sort);
    if plan.locking.is_some() {
        node = Node::over("LockRows", node);
    }
    if select.limit.is_some() || select.offset > 0 {
        node = Node::over("Limit", node);
    }
    if let SourcePlan::Extremes(scans) = &plan.source {
        node.init_plans = init_plans(scans);
    }
    node
}
