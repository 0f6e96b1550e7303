//! Holding a server's own pages to the invariants, and asking amcheck and pg_visibility.

use heapsim_check::Invariant;
use heapsim_engine::Rules;
use heapsim_engine::model::{ChainFlags, Probe};
use heapsim_page::{
    BlockNumber, BlockSize, BtreeMeta, LinePointer, MultiXactId, Page, PageFlags, TransactionId,
    VisibilityMap, VmBits,
};
use heapsim_scenario::{Expr, Name};
use postgres::Client;
use postgres::error::SqlState;

use super::problem::{Halt, Judged, Witness};
use crate::pages::damage::{self, HeapFormat};
use crate::pages::file::Kind;

/// Every user table with its TOAST table, and then their valid indexes.
const RELATIONS: &str = "SELECT c.oid::regclass::text, am.amname::text, i.indrelid::regclass::text,
           c.relfrozenxid::text::int8, c.relminmxid::text::int8
    FROM pg_class c JOIN pg_am am ON am.oid = c.relam LEFT JOIN pg_index i ON i.indexrelid = c.oid
    WHERE c.oid >= 16384 AND (c.relkind IN ('r', 't') OR c.relkind = 'i' AND i.indisvalid) ORDER BY c.relkind = 'i', c.oid";

const PAGES: &str = "SELECT get_raw_page($1, $2, block::int)
    FROM generate_series(0, pg_relation_size($1::text::regclass, $2) / current_setting('block_size')::int - 1) AS block";

/// A function that reports damage to a relation of one access method, in rows or with an error.
struct Checker {
    method: &'static str,
    invariant: Invariant,
    /// The first major version that has it.
    since: u32,
    /// Whether it may run while transactions are open, and without pruning.
    is_gentle: bool,
    sql: &'static str,
}

const fn checker(method: &'static str, invariant: Invariant, since: u32, sql: &'static str) -> Checker {
    Checker { method, invariant, since, is_gentle: false, sql }
}

impl Checker {
    fn ask(&self, client: &mut Client, relation: &str) -> Result<Judged, postgres::Error> {
        let report = match client.query(self.sql, &[&relation]) {
            Ok(rows) => rows.first().map(|row| row.get::<_, String>(0)),
            Err(error) => match error.as_db_error().filter(|it| it.code().code().starts_with("XX")) {
                Some(report) => Some(format!("amcheck reports: {}", report.message())),
                None => return Err(error),
            },
        };
        let found =
            |report| Halt::found(self.invariant, Witness::Extension, format!("for {relation}, {report}"));
        Ok(report.map(found).map_or(Ok(()), Err))
    }
}

const HEAP_ALL_INDEXED: Checker = checker(
    "btree",
    Invariant::IndexComplete,
    0,
    "SELECT '' WHERE bt_index_check($1::text::regclass, true) IS NULL",
);

const CHECKERS: [Checker; 7] = [
    Checker {
        is_gentle: true,
        ..checker(
            "heap",
            Invariant::Vm,
            0,
            "SELECT 'pg_check_visible reports ' || t_ctid FROM pg_check_visible($1::text::regclass)",
        )
    },
    Checker {
        is_gentle: true,
        ..checker(
            "heap",
            Invariant::Vm,
            0,
            "SELECT 'pg_check_frozen reports ' || t_ctid FROM pg_check_frozen($1::text::regclass)",
        )
    },
    checker(
        "heap",
        Invariant::Page,
        0,
        // It takes a locker for an updater, and so sees a chain in the t_ctid that an aborted update has left.
        "SELECT format('verify_heapam reports at (%s,%s): %s', blkno, offnum, msg) FROM verify_heapam($1::text::regclass, check_toast => true) \
         WHERE CASE WHEN msg !~ 'also points there|update produced|was updated to produce' THEN true ELSE NOT EXISTS ( \
             SELECT FROM heap_page_items(get_raw_page($1::text, blkno)) WHERE t_infomask & 128 <> 0 AND t_ctid <> format('(%s,%s)', blkno, lp)::tid) END",
    ),
    checker(
        "btree",
        Invariant::Page,
        0,
        "SELECT '' WHERE bt_index_parent_check($1::text::regclass, false, true) IS NULL",
    ),
    HEAP_ALL_INDEXED,
    checker(
        "btree",
        Invariant::Unique,
        17,
        "SELECT '' WHERE bt_index_check($1::text::regclass, false, true) IS NULL",
    ),
    checker("gin", Invariant::Page, 18, "SELECT '' WHERE gin_index_check($1::text::regclass) IS NULL"),
];

struct Relation {
    name: String,
    method: String,
    /// The table of an index.
    table: Option<String>,
    frozen_xid: TransactionId,
    min_multi: MultiXactId,
}

/// How deep an inspection goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Depth {
    /// It reads the pages, and changes nothing.
    Pages,
    /// It may also set hint bits.
    Gentle,
    /// No transaction is open.
    Full,
}

/// What a build's pages are held to.
#[derive(Clone, Debug)]
pub(super) struct Inspection {
    /// Absent if they are not to be read.
    format: Option<HeapFormat>,
    /// Whether each index tuple has to point to the root of a HOT chain, which designs with flags of their own give up.
    has_only_roots: bool,
    waived: Vec<&'static str>,
    version: u32,
    block_size: BlockSize,
}

fn damaged(invariant: Invariant, name: &str, block: BlockNumber, problem: impl std::fmt::Display) -> Halt {
    Halt::found(invariant, Witness::Pages, format_args!("in block {block} of {name}, {problem}"))
}

fn numbered(pages: &[Page]) -> impl Iterator<Item = (BlockNumber, &Page)> {
    (0..).map(BlockNumber).zip(pages)
}

impl Inspection {
    pub(super) fn new(rules: &Rules, reads_pages: bool, version: u32, block_size: BlockSize) -> Self {
        let format = HeapFormat {
            flags: ChainFlags::of(rules.model.spare_bits()),
            max_heap_tuples: rules.model.max_heap_tuples(block_size, &Probe::new(rules)),
        };
        let (has_only_roots, waived) =
            (rules.model.spare_bits().is_empty(), crate::names::waived_by(&*rules.model));
        Self { format: reads_pages.then_some(format), has_only_roots, waived, version, block_size }
    }

    fn applies(&self, invariant: Invariant) -> bool {
        !self.waived.contains(&invariant.name())
    }

    /// Gives up quietly on meeting a table that someone has locked against readers.
    pub(super) fn run(&self, client: &mut Client, depth: Depth) -> Judged {
        match self.run_unless_locked(client, depth) {
            Err(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => Ok(()),
            result => result?,
        }
    }

    fn run_unless_locked(&self, client: &mut Client, depth: Depth) -> Result<Judged, postgres::Error> {
        if self.format.is_none() && depth == Depth::Pages {
            return Ok(Ok(()));
        }
        let relation = |row: postgres::Row| Relation {
            name: row.get(0),
            method: row.get(1),
            table: row.get(2),
            frozen_xid: TransactionId(row.get::<_, i64>(3) as u32),
            min_multi: MultiXactId(row.get::<_, i64>(4) as u32),
        };
        let relations: Vec<_> = client.query(RELATIONS, &[])?.into_iter().map(relation).collect();
        if let Some(format) = &self.format
            && let Err(halt) = self.check_pages(client, &relations, format)?
        {
            return Ok(Err(halt));
        }
        let is_due = |it: &&Checker| {
            depth >= (if it.is_gentle { Depth::Gentle } else { Depth::Full })
                && it.since <= self.version
                && self.applies(it.invariant)
        };
        for checker in CHECKERS.iter().filter(is_due) {
            for Relation { name, .. } in relations.iter().filter(|it| it.method == checker.method) {
                if let Err(halt) = checker.ask(client, name)? {
                    return Ok(Err(halt));
                }
            }
        }
        Ok(Ok(()))
    }

    /// Asks whether a btree has every row, while others go on writing.
    pub(super) fn check_new_btree(
        &self,
        client: &mut Client,
        name: &Name,
    ) -> Result<Judged, postgres::Error> {
        if !self.applies(HEAP_ALL_INDEXED.invariant) {
            return Ok(Ok(()));
        }
        HEAP_ALL_INDEXED.ask(client, &Expr::column(name).to_string())
    }

    fn check_pages(
        &self,
        client: &mut Client,
        relations: &[Relation],
        format: &HeapFormat,
    ) -> Result<Judged, postgres::Error> {
        let statement = client.prepare(PAGES)?;
        let mut read = |name: &str, fork: &str| {
            let rows = client.query(&statement, &[&name, &fork])?;
            Ok::<Vec<_>, postgres::Error>(
                rows.iter().filter_map(|row| Page::from_bytes(row.get(0))).collect(),
            )
        };
        for table in relations.iter().filter(|it| it.method == "heap") {
            let (heap, map) = (read(&table.name, "main")?, read(&table.name, "vm")?);
            let map: Vec<_> = map.iter().flat_map(Page::bytes).copied().collect();
            let map = VisibilityMap::from_file(&map, self.block_size);
            let mut verdict = numbered(&heap).try_for_each(|(block, page)| {
                self.check_heap_page(table, block, page, map.get(block), format)
            });
            for index in
                relations.iter().filter(|it| it.method == "btree" && it.table.as_ref() == Some(&table.name))
            {
                let pages = read(&index.name, "main")?;
                verdict = verdict.and_then(|()| {
                    numbered(&pages)
                        .try_for_each(|(block, page)| self.check_btree_page(index, block, page, &heap))
                });
            }
            if verdict.is_err() {
                return Ok(verdict);
            }
        }
        Ok(Ok(()))
    }

    /// The first of `problems`, if `invariant` applies.
    fn report(
        &self,
        invariant: Invariant,
        of: &Relation,
        block: BlockNumber,
        problems: impl IntoIterator<Item = String>,
    ) -> Judged {
        let problem = problems.into_iter().next().filter(|_| self.applies(invariant));
        problem.map_or(Ok(()), |it| Err(damaged(invariant, &of.name, block, it)))
    }

    fn check_heap_page(
        &self,
        table: &Relation,
        block: BlockNumber,
        page: &Page,
        bits: VmBits,
        format: &HeapFormat,
    ) -> Judged {
        if let Some(problem) = damage::of_header(page, page.bytes().len(), Kind::Heap) {
            return Err(damaged(Invariant::Page, &table.name, block, problem));
        }
        if page.is_new() {
            return Ok(());
        }
        self.report(Invariant::Page, table, block, damage::of_heap(page, block, None, format))?;

        let has_flag = page.flags().contains(PageFlags::ALL_VISIBLE);
        let has_dead = page.line_pointers().any(|it| it.1 == LinePointer::Dead);
        let of_map = [
            (!bits.is_empty() && !has_flag, "the map has a bit set, but the page lacks PD_ALL_VISIBLE"),
            (bits == VmBits::ALL_FROZEN, "the map has all-frozen without all-visible"),
            (has_flag && has_dead, "PD_ALL_VISIBLE is set beside an LP_DEAD line pointer"),
        ];
        self.report(Invariant::Vm, table, block, of_map.iter().filter(|it| it.0).map(|it| it.1.into()))?;

        let too_old = page.offsets().filter_map(|offset| {
            let header = page.tuple_header(offset)?;
            let is_old = |xid: TransactionId| xid.is_normal() && xid.precedes(table.frozen_xid);
            let problem = match header.multi() {
                _ if is_old(header.xmin()) => "xmin precedes relfrozenxid",
                Some(multi) if multi < table.min_multi => "multixact precedes relminmxid",
                None if is_old(header.raw_xmax) => "xmax precedes relfrozenxid",
                _ => return None,
            };
            Some(format!("tuple {offset}'s {problem}"))
        });
        self.report(Invariant::Frozen, table, block, too_old)
    }

    fn check_btree_page(&self, index: &Relation, block: BlockNumber, page: &Page, heap: &[Page]) -> Judged {
        if let Some(problem) = damage::of_header(page, page.bytes().len(), Kind::Btree) {
            return Err(damaged(Invariant::Page, &index.name, block, problem));
        }
        if page.is_new() {
            return Ok(());
        }
        self.report(Invariant::Page, index, block, damage::of_btree(page, block))?;
        if block == BtreeMeta::BLOCK || !page.btree_opaque().is_live_leaf() {
            return Ok(());
        }
        let astray = page.data_tuples().flat_map(|it| it.heap_tids()).filter_map(|tid| {
            let target = heap.get(tid.block.index()).filter(|it| !it.is_new());
            let problem = match target
                .and_then(|it| Some((it.line_pointer(tid.offset)?, it.tuple_header(tid.offset))))
            {
                None | Some((LinePointer::Unused, _)) => "an unused line pointer",
                Some((_, Some(header))) if self.has_only_roots && header.is_heap_only() => {
                    "a heap-only tuple"
                }
                _ => return None,
            };
            Some(format!("an index tuple points to {tid}, which is {problem}"))
        });
        self.report(Invariant::IndexSound, index, block, astray)
    }
}
