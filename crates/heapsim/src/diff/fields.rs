//! Finding the first field in which the server and the model differ.
//!
//! Not compared: LSNs, checksums, unused space, btree cycle ids, the contents of deleted btree pages, and the
//! OIDs in TOAST pointers and chunks, which depend on how many the catalogs have used. Nor are two
//! things that the model does not have: the token of a speculative insert that is under way, and the words of the
//! error for a missing chunk, which name OIDs.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fmt::{Debug, Display};
use std::sync::Arc;

use heapsim_engine::{Relation, Table, World};
use heapsim_page::{
    BlockNumber, BtreeFlags, Datum, HeapTuple, Infomask, ItemPointer, LinePointer, OffsetNumber, Oid,
    PAGE_HEADER_SIZE, Page, ToastPointer,
};
use heapsim_scenario::IndexMethod;

use super::Server;
use super::connection::Answer;
use super::server::Part;
use crate::Error;
use crate::layout::fit;

/// How many characters of a value are shown at most.
const MAX_SHOWN_CHARS: usize = 300;
/// How many bytes are shown from the first that differs.
const SHOWN_BYTES: usize = 16;
const OID_SIZE: usize = 4;
/// `SpecTokenOffsetNumber`
const SPECULATIVE_TOKEN: OffsetNumber = OffsetNumber(0xfffe);

/// Something with two values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Field {
    pub(super) name: String,
    pub(super) server: String,
    pub(super) model: String,
    /// What is the same wherever the same thing differs in the same way.
    pub(super) gist: String,
}

fn without_digits(text: &str) -> String {
    text.replace(|c: char| c.is_ascii_digit(), "")
}

impl Field {
    pub(super) fn new(name: impl Display, server: impl Display, model: impl Display) -> Self {
        let [server, model] = [server.to_string(), model.to_string()].map(|it| fit(&it, MAX_SHOWN_CHARS));
        Self { gist: without_digits(&name.to_string()), name: name.to_string(), server, model }
    }

    fn with_gist(self, gist: impl Display) -> Self {
        Self { gist: without_digits(&gist.to_string()), ..self }
    }

    /// Adds to the gist the words that only one of the values has, such as the names of flags.
    pub(super) fn with_its_words(self) -> Self {
        let words = |text: &str| -> BTreeSet<String> {
            text.split(|c: char| !c.is_alphabetic() && c != '_')
                .filter(|it| !it.is_empty())
                .map(Into::into)
                .collect()
        };
        let (server, model) = (words(&self.server), words(&self.model));
        let gist = format!("{} {:?} {:?}", self.gist, &server - &model, &model - &server);
        self.with_gist(gist)
    }

    fn within(self, place: impl Display) -> Self {
        let gist = format!("{place} {}", self.gist);
        Self { name: format!("{place} {}", self.name), ..self }.with_gist(gist)
    }
}

type Same = Result<(), Field>;

/// Compares what `get` finds in the server's thing and in the model's, and `shows` it if that differs.
fn same_as<T, V: PartialEq>(
    name: &str,
    both: [T; 2],
    get: impl Fn(T) -> V,
    shows: impl Fn(V) -> String,
) -> Same {
    let [server, model] = both.map(get);
    if server == model { Ok(()) } else { Err(Field::new(name, shows(server), shows(model))) }
}

fn same<T, V: PartialEq + Debug>(name: &str, both: [T; 2], get: impl Fn(T) -> V) -> Same {
    same_as(name, both, get, |it| format!("{it:?}"))
}

/// Compares flags, and shows them by PostgreSQL's names, which start with `prefix`.
fn same_flags<T, V: PartialEq + Debug>(name: &str, prefix: &str, both: [T; 2], get: impl Fn(T) -> V) -> Same {
    let shows = |flags: V| {
        let text = format!("{flags:?}");
        let parts = text.trim_end_matches(')').rsplit('(').next().unwrap_or_default().split(" | ");
        let named = |it: &str| if it.starts_with("0x") { it.to_owned() } else { format!("{prefix}{it}") };
        parts.map(named).collect::<Vec<_>>().join(" | ")
    };
    same_as(name, both, get, shows).map_err(Field::with_its_words)
}

fn same_line_pointer(pages: [&Page; 2], offset: OffsetNumber) -> Same {
    let shows = |pointer| match pointer {
        None => "none".into(),
        Some(LinePointer::Unused) => "LP_UNUSED".into(),
        Some(LinePointer::Normal { off, len }) => format!("LP_NORMAL, lp_off {off}, lp_len {len}"),
        Some(LinePointer::Redirect(to)) => format!("LP_REDIRECT to {to}"),
        Some(LinePointer::Stub { off, len }) => format!("LP_REDIRECT, lp_off {off}, lp_len {len}"),
        Some(LinePointer::Dead) => "LP_DEAD".into(),
        Some(LinePointer::Killed { off, len }) => format!("LP_DEAD, lp_off {off}, lp_len {len}"),
    };
    same_as("line pointer", pages, |page| page.line_pointer(offset), shows).map_err(Field::with_its_words)
}

fn same_bytes(name: &str, [server, model]: [&[u8]; 2]) -> Same {
    if server == model {
        return Ok(());
    }
    let at = server.iter().zip(model).take_while(|(a, b)| a == b).count();
    let hex = |bytes: &[u8]| {
        bytes[at..].iter().take(SHOWN_BYTES).map(|it| format!("{it:02x}")).collect::<Vec<_>>().join(" ")
    };
    Err(Field::new(format_args!("{name}, from byte {at}"), hex(server), hex(model)))
}

/// How the lines of one result are not those of another.
fn how_lines_differ(server: &[String], model: &[String]) -> &'static str {
    let sorted = |lines: &[String]| {
        let mut lines = lines.to_vec();
        lines.sort_unstable();
        lines
    };
    match server.len().cmp(&model.len()) {
        Ordering::Less => "the server has fewer",
        Ordering::Greater => "the server has more",
        Ordering::Equal if sorted(server) == sorted(model) => "they are in another order",
        Ordering::Equal => "the server has others",
    }
}

/// An error's message, without the names and values that it quotes.
fn template(message: &str) -> String {
    message.split('"').step_by(2).collect()
}

pub(super) fn answer_difference(server: &Answer, model: &Answer) -> Option<Field> {
    let first = |what: &str, server: &[String], model: &[String]| {
        let at = (0..server.len().max(model.len())).find(|&at| server.get(at) != model.get(at))?;
        let [left, right] = [server, model].map(|lines| lines.get(at).map_or("(none)", String::as_str));
        let name = if what == "error" { "the error".into() } else { format!("{what} {}", at + 1) };
        let gist = match what {
            "result line" if at > 0 => format!("rows: {}", how_lines_differ(server, model)),
            "result line" => "heading".into(),
            _ => format!("{what}: {} or {}", template(left), template(right)),
        };
        Some(Field::new(name, left, right).with_gist(gist))
    };
    let lacks_a_chunk = |it: &Answer| it.error.as_ref().is_some_and(|it| it.starts_with("missing chunk "));
    first("error", server.error.as_slice(), model.error.as_slice())
        .filter(|_| !(lacks_a_chunk(server) && lacks_a_chunk(model)))
        .or_else(|| first("result line", &server.rows, &model.rows))
        .or_else(|| first("notice", &server.notices, &model.notices))
}

fn same_header(pages: [&Page; 2]) -> Same {
    same("pd_lower", pages, Page::lower)?;
    same("pd_upper", pages, Page::upper)?;
    same("pd_special", pages, Page::special)?;
    same("pd_pagesize_version", pages, Page::size_and_version)?;
    same_flags("pd_flags", "PD_", pages, Page::flags)?;
    same("pd_prune_xid", pages, |page| page.prune_xid().0)
}

/// `settled` is the `t_ctid` that the model has in place of a speculative token, if an insert may be under way.
fn same_tuple(
    table: &Table,
    is_toast: bool,
    settled: Option<ItemPointer>,
    tuples: [HeapTuple<'_>; 2],
) -> Same {
    let headers = tuples.map(HeapTuple::header);
    same("t_xmin", headers, |it| it.raw_xmin.0)?;
    same("t_xmax", headers, |it| it.raw_xmax.0)?;
    same("t_cid", headers, |it| it.cid.0)?;
    if headers[0].ctid.offset != SPECULATIVE_TOKEN || Some(headers[1].ctid) != settled {
        same_as("t_ctid", headers, |it| it.ctid, |tid| tid.to_string())?;
    }
    same_flags("t_infomask2", "HEAP_", headers, |it| it.infomask2)?;
    same_flags("t_infomask", "HEAP_", headers, |it| it.infomask)?;
    same("t_hoff", headers, |it| it.hoff)?;
    same("t_bits", tuples, HeapTuple::null_bitmap)?;
    if !headers[0].has(Infomask::HASEXTERNAL) {
        return same_bytes(
            "t_data",
            tuples.map(|it| it.data().get(if is_toast { OID_SIZE } else { 0 }..).unwrap_or_default()),
        );
    }
    let without_oids = |datum| match datum {
        Datum::External(pointer) => Datum::External(ToastPointer { value: Oid(0), table: Oid(0), ..pointer }),
        other => other,
    };
    let columns =
        tuples[0].datums(&table.attributes).zip(tuples[1].datums(&table.attributes)).zip(&table.columns);
    for ((server, model), column) in columns {
        same(&format!("column {}", column.name), [&without_oids(server), &without_oids(model)], |it| it)?;
    }
    Ok(())
}

fn same_heap_page(
    table: &Table,
    is_toast: bool,
    is_running: bool,
    block: BlockNumber,
    pages: [&Page; 2],
) -> Same {
    for offset in pages[0].offsets() {
        let items = same_line_pointer(pages, offset).and_then(|()| {
            let [Some(server), Some(model)] = pages.map(|page| page.heap_tuple(offset)) else {
                return Ok(());
            };
            same_tuple(table, is_toast, is_running.then(|| ItemPointer::new(block, offset)), [server, model])
        });
        items.map_err(|field| field.within(format_args!("({block},{offset})")))?;
    }
    same_header(pages).map_err(|field| field.within(format_args!("block {block}")))
}

fn same_btree_page(is_toast: bool, pages: [&Page; 2]) -> Same {
    let opaques = pages.map(Page::btree_opaque);
    same_flags("btpo_flags", "BTP_", opaques, |it| it.flags)?;
    same("btpo_prev", opaques, |it| it.prev.map_or(0, |block| block.0))?;
    same("btpo_next", opaques, |it| it.next.map_or(0, |block| block.0))?;
    same("btpo_level", opaques, |it| it.level)?;
    if opaques[0].flags.contains(BtreeFlags::META) {
        return same("metadata", pages, Page::btree_meta);
    }
    if opaques[0].flags.contains(BtreeFlags::DELETED) {
        return Ok(());
    }
    for offset in pages[0].offsets() {
        let item = || {
            if let [Some(server), Some(model)] = pages.map(|page| page.index_tuple(offset)) {
                same("heap TIDs", [server, model], |it| {
                    it.heap_tids().map(|tid| (tid.block.0, tid.offset.0)).collect::<Vec<_>>()
                })?;
                same_bytes("header", [server, model].map(|it| &it.bytes()[..it.bytes().len().min(8)]))?;
                same_bytes(
                    "key",
                    [server, model]
                        .map(|it| it.data().get(if is_toast { OID_SIZE } else { 0 }..).unwrap_or_default()),
                )?;
            }
            same_line_pointer(pages, offset)
        };
        item().map_err(|field| field.within(format_args!("item {offset}")))?;
    }
    same_header(pages)
}

fn same_pages(
    server: Vec<Arc<[u8]>>,
    model: &Relation,
    compare: impl Fn(BlockNumber, [&Page; 2]) -> Same,
) -> Same {
    let length = server.len();
    for (bytes, (block, model)) in server.into_iter().zip(model.pages()) {
        let server = Page::from_bytes(&bytes)
            .ok_or_else(|| Field::new(format_args!("block {block}"), "not a page", "a page"))?;
        compare(block, [&server, model])?;
    }
    same("number of pages", [length, model.end().index()], |it| it)
}

fn same_map(server: &[Arc<[u8]>], model: &Relation) -> Same {
    let bytes = server.iter().flat_map(|page| &page[PAGE_HEADER_SIZE..]);
    let mut bits = bytes.flat_map(|byte| [0, 2, 4, 6].map(|shift| byte >> shift & 3));
    model.pages().try_for_each(|(block, _)| {
        let both = [bits.next().unwrap_or(0), model.vm().get(block).bits()];
        same_flags("visibility map", "VISIBILITYMAP_", both, heapsim_page::VmBits::from_bits_truncate)
            .map_err(|it| it.within(format_args!("block {block}")))
    })
}

/// Compares every committed table that no lock hides, and adds the pages read to `count`. `is_running` says
/// whether any statement is under way.
pub(super) fn page_difference(
    server: &mut Server,
    world: &World,
    is_running: bool,
    count: &mut u64,
) -> Result<Option<Field>, Error> {
    let relation = |file| world.storage().get(file).expect("it is in the catalog");
    let mut read =
        |name: &str, part, fork| server.pages(name, part, fork).inspect(|pages| *count += pages.len() as u64);
    // Only its own session can read a temporary table.
    let is_readable =
        |table: &std::sync::Arc<Table>| table.extras.owner.is_none() && !world.keeps_readers_out(table);
    for owner in world.catalog().committed_tables().filter(|table| is_readable(table)) {
        for (table, is_toast) in owner.with_toast().zip([false, true]) {
            let (part, label) = if is_toast {
                (Part::Toast, format!("the TOAST table of {}", owner.name))
            } else {
                (Part::Itself, owner.name.clone())
            };
            let (pages, map, heap) =
                (read(&owner.name, part, "main")?, read(&owner.name, part, "vm")?, relation(table.file));
            let heaps = same_pages(pages, heap, |block, pages| {
                same_heap_page(table, is_toast, is_running, block, pages)
            });
            if let Err(field) = heaps.and_then(|()| same_map(&map, heap)) {
                return Ok(Some(field.within(label)));
            }
            for index in table.indexes.iter().filter(|index| index.method == IndexMethod::Btree) {
                let pages = if is_toast {
                    read(&owner.name, Part::ToastIndex, "main")
                } else {
                    read(&index.name, Part::Itself, "main")
                }?;
                let compare = |block, pages: [&Page; 2]| {
                    same_btree_page(is_toast, pages).map_err(|it| it.within(format_args!("block {block}")))
                };
                if let Err(field) = same_pages(pages, relation(index.file), compare) {
                    return Ok(Some(field.within(if is_toast {
                        format!("the index of {label}")
                    } else {
                        index.name.clone()
                    })));
                }
            }
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gist(server: Result<&[&str], &str>, model: Result<&[&str], &str>) -> String {
        let answer = |it: Result<&[&str], &str>| Answer {
            rows: it.unwrap_or_default().iter().map(|line| (*line).into()).collect(),
            notices: Vec::new(),
            error: it.err().map(Into::into),
        };
        answer_difference(&answer(server), &answer(model)).unwrap().gist
    }

    #[test]
    fn a_wrong_row_has_the_same_gist_in_a_smaller_table_and_no_other_difference_has() {
        let wrong = gist(Ok(&["id", "1", "2", "3"]), Ok(&["id", "1", "2", "4"]));
        assert_eq!(wrong, gist(Ok(&["v", "7"]), Ok(&["v", "8"])));
        let gists = BTreeSet::from([
            wrong,
            gist(Ok(&["id", "1", "2"]), Ok(&["id", "2", "1"])),
            gist(Ok(&["id", "1", "2"]), Ok(&["id", "2"])),
            gist(Ok(&["id"]), Ok(&["id", "2"])),
            gist(Ok(&["id", "1"]), Ok(&["v", "1"])),
            gist(Err("division by zero"), Ok(&["id", "1"])),
            gist(Err("deadlock detected"), Ok(&["id", "1"])),
            gist(Ok(&["id", "1"]), Err("deadlock detected")),
        ]);
        assert_eq!(gists.len(), 8);
    }

    #[test]
    fn flags_have_postgresql_s_names_and_only_those_that_differ_are_the_gist() {
        let field = |both: [Infomask; 2], place| {
            same_flags("t_infomask", "HEAP_", both, |it| it).unwrap_err().within(place)
        };
        let (hint, null) = (Infomask::XMIN_COMMITTED, Infomask::HASNULL);
        let first = field([hint | null, null], "t (0,1)");
        assert_eq!((&*first.server, &*first.model), ("HEAP_HASNULL | HEAP_XMIN_COMMITTED", "HEAP_HASNULL"));
        assert_eq!(first.gist, field([hint | Infomask::COMBOCID, Infomask::COMBOCID], "t (12,7)").gist);
        assert_ne!(first.gist, field([null, hint | null], "t (0,1)").gist);
        assert_ne!(first.gist, field([Infomask::XMAX_INVALID | null, null], "t (0,1)").gist);
    }
}
