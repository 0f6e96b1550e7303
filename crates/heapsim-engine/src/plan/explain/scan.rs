//! The nodes that read a table.

use heapsim_scenario::{Ident, Scalar, Type};
use heapsim_storage::access::ScanDirection;

use super::{Node, filter, joined, target};
use crate::plan::index_clause::IndexClause;
use crate::plan::key_test::Comparison;
use crate::plan::quals::as_equality;
use crate::plan::{Access, BitmapPath, IndexPath, ScanPlan, implies};

struct ScanPrinter<'a> {
    plan: &'a ScanPlan,
    names: Vec<&'a str>,
}

/// The clauses of a path by column. The planner takes equalities out of the WHERE clause and adds them back at its end.
fn clauses_in_order(path: &IndexPath) -> Vec<&IndexClause> {
    let mut clauses: Vec<_> = path.clauses.iter().collect();
    clauses.sort_by_key(|it| (it.column, as_equality(&it.conjunct).is_some()));
    clauses
}

impl ScanPrinter<'_> {
    /// A condition with the stable expressions that it was written with, in place of their values.
    fn as_written(&self, condition: &Scalar) -> Scalar {
        condition
            .replace(&|part| self.plan.runtime_keys.iter().find(|it| it.0 == *part).map(|it| it.1.clone()))
    }

    fn text(&self, condition: &Scalar) -> String {
        self.as_written(condition).explain_over(&self.names)
    }

    /// An index qual, which has the key on the left.
    fn qual_text(&self, qual: &Scalar) -> String {
        match qual {
            Scalar::Compare { op, ty, left, right } if matches!(**left, Scalar::Const(..)) => {
                self.text(&Scalar::Compare {
                    op: op.flipped(),
                    ty: *ty,
                    left: right.clone(),
                    right: left.clone(),
                })
            }
            Scalar::Or(arms) if let Some((first, values)) = Comparison::of_arms(arms) => {
                let element = if first.order == Type::Text { first.order } else { first.value_type };
                first.operand.explain_any(first.op, element, &values, &self.names)
            }
            _ => self.text(qual),
        }
    }

    fn index_condition(&self, path: &IndexPath) -> Option<String> {
        // An index-only scan tests the index's own column, and that of a `varchar` is `text`.
        let as_stored = |part: &Scalar| match (part, &self.plan.access) {
            (Scalar::Column(at, Type::Varchar(_)), Access::IndexOnly(_)) => {
                Some(Scalar::Column(*at, Type::Text))
            }
            _ => None,
        };
        let quals = clauses_in_order(path).into_iter().flat_map(IndexClause::quals);
        joined(quals.map(|qual| self.qual_text(&qual.replace(&as_stored))).collect(), " AND ")
    }

    fn index_node(&self, kind: &str, path: &IndexPath, on: &str) -> Node {
        let direction = if path.direction == ScanDirection::Backward { " Backward" } else { "" };
        Node::new(format!("{kind}{direction} using {} on {on}", Ident(&path.index.name)))
            .with("Index Cond", self.index_condition(path))
    }

    fn bitmap_node(&self, path: &BitmapPath) -> Node {
        let (title, parts) = match path {
            BitmapPath::Index(path) => {
                let title = format!("Bitmap Index Scan on {}", Ident(&path.index.name));
                return Node::new(title).with("Index Cond", self.index_condition(path));
            }
            BitmapPath::And(parts) => ("BitmapAnd", parts),
            BitmapPath::Or(parts) => ("BitmapOr", parts),
        };
        Node { children: parts.iter().map(|part| self.bitmap_node(part)).collect(), ..Node::new(title) }
    }

    /// The conditions that a bitmap stands for. Unless it is `in_or`, the filter has the lossy ones.
    fn recheck(&self, path: &BitmapPath, in_or: bool) -> Vec<String> {
        match path {
            BitmapPath::Index(path) => {
                let clauses = clauses_in_order(path).into_iter().filter(|it| in_or || !it.is_lossy);
                let given: Vec<_> = clauses.map(|it| it.conjunct.clone()).collect();
                let predicate = path.index.predicate.iter().flat_map(Scalar::conjuncts);
                let unproven = predicate.filter(|it| !implies(&given, it));
                given.iter().chain(unproven).map(|it| self.text(it)).collect()
            }
            BitmapPath::And(parts) => parts.iter().flat_map(|part| self.recheck(part, in_or)).collect(),
            BitmapPath::Or(arms) => {
                let arms = arms.iter().filter_map(|arm| joined(self.recheck(arm, true), " AND "));
                joined(arms.collect(), " OR ").into_iter().collect()
            }
        }
    }
}

/// The node for `plan`, in which its table goes by `alias`.
pub(super) fn scan_node(plan: &ScanPlan, alias: Option<&str>) -> Node {
    scan_node_over(plan, alias, plan.table.column_names().iter().map(|it| Ident(it).to_string()).collect())
}

/// The same, given the text of each column.
pub(super) fn scan_node_over(plan: &ScanPlan, alias: Option<&str>, texts: Vec<String>) -> Node {
    let printer = ScanPrinter { plan, names: texts.iter().map(String::as_str).collect() };
    let on = target(&plan.table.name, alias);
    let node = match &plan.access {
        Access::Nothing => return Node::nothing(),
        Access::Sequential => Node::new(format!("Seq Scan on {on}")),
        Access::Tids(_, quals) => Node::new(format!("Tid Scan on {on}"))
            .with("TID Cond", joined(quals.iter().map(|it| printer.text(it)).collect(), " OR ")),
        Access::TidRange(_) => {
            let bounds = plan.covered.iter().map(|at| printer.text(&plan.conjuncts[at]));
            Node::new(format!("Tid Range Scan on {on}")).with("TID Cond", joined(bounds.collect(), " AND "))
        }
        Access::Index(path) => printer.index_node("Index Scan", path, &on),
        Access::IndexOnly(path) => printer.index_node("Index Only Scan", path, &on),
        Access::Bitmap(path) => Node::over(format!("Bitmap Heap Scan on {on}"), printer.bitmap_node(path))
            .with("Recheck Cond", joined(printer.recheck(path, false), " AND ")),
    };
    let tested: Vec<_> = plan.filter().map(|(_, conjunct)| printer.as_written(conjunct)).collect();
    node.disabled_if(plan.is_disabled)
        .with("Filter", filter(&tested, &printer.names))
        .gated_by(filter(&plan.one_time, &[]))
}
