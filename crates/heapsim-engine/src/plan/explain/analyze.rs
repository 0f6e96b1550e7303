//! What `ANALYZE` and `VERBOSE` add to a plan that has one scan.

use heapsim_scenario::{CompareOp, Ident, IndexMethod, SqlError, SqlResult};
use heapsim_storage::access::KeyTest;

use super::Node;
use super::scan::scan_node_over;
use crate::exec::{ModifyKind, Plan, ScanCounts, SourcePlan};
use crate::plan::index_path::IndexPath;
use crate::plan::{Access, ScanPlan};

/// What a run of the plan did.
#[derive(Clone, Copy)]
pub(crate) struct Actual {
    /// The rows that its top node gave.
    pub(crate) rows: u64,
    pub(crate) scan: ScanCounts,
}

pub(crate) fn only_scan(plan: &Plan) -> Option<&ScanPlan> {
    match plan {
        Plan::Select(select) if let SourcePlan::Table(scan) = &select.source => Some(scan),
        Plan::Modify(modify) if let ModifyKind::Update(scan) | ModifyKind::Delete(scan) = &modify.kind => {
            Some(scan)
        }
        _ => None,
    }
}

/// Whether `node` reads the table.
fn is_scan(node: &Node) -> bool {
    node.title.contains("Scan") && node.title.contains(" on ")
}

/// Whether a btree is searched once for `path`: it has no list of keys, and skips no column.
fn searches_once(path: &IndexPath) -> bool {
    let is_fixed = |column| {
        path.conditions
            .iter()
            .any(|it| it.column == column && matches!(it.test, KeyTest::Compare(CompareOp::Eq, _)))
    };
    path.index.method == IndexMethod::Btree
        && path
            .conditions
            .iter()
            .all(|it| !matches!(it.test, KeyTest::AnyOf(_)) && (0..it.column).all(is_fixed))
}

impl Node {
    fn gave(&mut self, rows: u64) {
        self.title += &format!(" (actual rows={rows}.00 loops=1)");
    }

    /// Adds a count after the detail that starts with `label`, unless it is zero.
    fn removed(&mut self, label: &str, what: &str, rows: u64) {
        if let Some(at) = self.details.iter().position(|it| it.starts_with(label)).filter(|_| rows > 0) {
            self.details.insert(at + 1, format!("Rows Removed by {what}: {rows}"));
        }
    }
}

pub(super) fn annotate(top: &mut Node, plan: &Plan, Actual { rows, scan: counts }: Actual) -> SqlResult<()> {
    let refusal = || {
        SqlError::unsupported(
            "EXPLAIN ANALYZE of a plan with more than a scan and one plain node above it, or with several index searches",
        )
    };
    let scan = only_scan(plan)
        .filter(|it| {
            matches!(it.access.paths()[..], [] | [_]) && it.access.paths().into_iter().all(searches_once)
        })
        .ok_or_else(refusal)?;
    let node = if is_scan(top) {
        top
    } else {
        let is_plain = ["Aggregate", "Limit", "LockRows", "Update ", "Delete "]
            .iter()
            .any(|it| top.title.starts_with(it));
        top.gave(rows);
        top.children.first_mut().filter(|it| is_plain && is_scan(it)).ok_or_else(refusal)?
    };
    if matches!(plan, Plan::Select(select) if select.select.limit == Some(0)) {
        return Err(refusal());
    }
    node.gave(counts.returned);
    node.removed("Filter:", "Filter", counts.filtered);
    node.removed("Recheck Cond:", "Index Recheck", counts.failed_recheck);
    let searches = "Index Searches: 1".to_owned();
    match &scan.access {
        Access::Index(_) => node.details.push(searches),
        Access::IndexOnly(_) => {
            node.details.extend([format!("Heap Fetches: {}", counts.heap_fetches), searches])
        }
        Access::Bitmap(_) if matches!(plan, Plan::Select(select) if select.select.limit.is_some()) => {
            return Err(refusal());
        }
        Access::Bitmap(_) => {
            node.details.extend((counts.pages > 0).then(|| format!("Heap Blocks: exact={}", counts.pages)));
            node.children[0].gave(counts.entries);
            node.children[0].details.push(searches);
        }
        _ => {}
    }
    Ok(())
}

pub(super) fn make_verbose(node: &mut Node, plan: &Plan) -> SqlResult<()> {
    let (Plan::Select(select), Some(scan), true) = (plan, only_scan(plan), is_scan(node)) else {
        return Err(SqlError::unsupported("EXPLAIN VERBOSE of more than one scan"));
    };
    let (table, names) = (&scan.table, scan.table.column_names());
    let prefix = Ident(scan.alias.as_ref().unwrap_or(&table.name));
    let qualified: Vec<_> = names.iter().map(|it| format!("{prefix}.{}", Ident(it))).collect();
    *node = scan_node_over(scan, scan.alias.as_deref(), qualified);
    let schema = if table.extras.owner.is_some() { "pg_temp" } else { "public" };
    node.title = node.title.replacen(" on ", &format!(" on {schema}."), 1);
    let outputs: Vec<_> = select.select.projection.values.iter().map(|it| it.explain(&names)).collect();
    node.details.insert(usize::from(scan.is_disabled), format!("Output: {}", outputs.join(", ")));
    Ok(())
}
