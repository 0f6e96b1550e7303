//! Finding the first field in which the server and the model differ.
//!
//! Not compared: LSNs, checksums, unused space, btree cycle ids, the contents of deleted btree pages, and the
//! OIDs in TOAST pointers and chunks, which depend on how many the catalogs have used.

use std::fmt::{Debug, Display};
use std::sync::Arc;

use heapsim_engine::{Relation, Table, World};
use heapsim_page::{
    BlockNumber, BtreeFlags, Datum, HeapTuple, Infomask, Oid, PAGE_HEADER_SIZE, Page, ToastPointer,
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

/// Something with two values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Field {
    pub(super) name: String,
    pub(super) server: String,
    pub(super) model: String,
}

impl Field {
    pub(super) fn new(name: impl Display, server: impl Display, model: impl Display) -> Self {
        let [server, model] = [server.to_string(), model.to_string()].map(|it| fit(&it, MAX_SHOWN_CHARS));
        Self { name: name.to_string(), server, model }
    }

    fn within(self, place: impl Display) -> Self {
        Self { name: format!("{place} {}", self.name), ..self }
    }
}

type Same = Result<(), Field>;

/// Compares what `get` finds in the server's thing and in the model's.
fn same<T: Copy, V: PartialEq + Debug>(name: &str, both: [T; 2], get: impl Fn(T) -> V) -> Same {
    let [server, model] = both.map(get);
    if server == model {
        Ok(())
    } else {
        Err(Field::new(name, format_args!("{server:?}"), format_args!("{model:?}")))
    }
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

pub(super) fn answer_difference(server: &Answer, model: &Answer) -> Option<Field> {
    let first = |what: &str, server: &[String], model: &[String]| {
        let at = (0..server.len().max(model.len())).find(|&at| server.get(at) != model.get(at))?;
        let [server, model] = [server, model].map(|lines| lines.get(at).map_or("(none)", String::as_str));
        let name = if what == "error" { "the error".into() } else { format!("{what} {}", at + 1) };
        Some(Field::new(name, server, model))
    };
    first("error", server.error.as_slice(), model.error.as_slice())
        .or_else(|| first("result line", &server.rows, &model.rows))
        .or_else(|| first("notice", &server.notices, &model.notices))
}

fn same_header(pages: [&Page; 2]) -> Same {
    same("pd_lower", pages, Page::lower)?;
    same("pd_upper", pages, Page::upper)?;
    same("pd_special", pages, Page::special)?;
    same("pd_pagesize_version", pages, Page::size_and_version)?;
    same("pd_flags", pages, Page::flags)?;
    same("pd_prune_xid", pages, |page| page.prune_xid().0)
}

fn same_tuple(table: &Table, is_toast: bool, tuples: [HeapTuple<'_>; 2]) -> Same {
    let headers = tuples.map(HeapTuple::header);
    same("t_xmin", headers, |it| it.raw_xmin.0)?;
    same("t_xmax", headers, |it| it.raw_xmax.0)?;
    same("t_cid", headers, |it| it.cid.0)?;
    same("t_ctid", headers, |it| (it.ctid.block.0, it.ctid.offset.0))?;
    same("t_infomask2", headers, |it| it.infomask2)?;
    same("t_infomask", headers, |it| it.infomask)?;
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

fn same_heap_page(table: &Table, is_toast: bool, block: BlockNumber, pages: [&Page; 2]) -> Same {
    for offset in pages[0].offsets() {
        let items = same("line pointer", pages, |page| page.line_pointer(offset)).and_then(|()| {
            let [Some(server), Some(model)] = pages.map(|page| page.heap_tuple(offset)) else {
                return Ok(());
            };
            same_tuple(table, is_toast, [server, model])
        });
        items.map_err(|field| field.within(format_args!("({block},{offset})")))?;
    }
    same_header(pages).map_err(|field| field.within(format_args!("block {block}")))
}

fn same_btree_page(is_toast: bool, pages: [&Page; 2]) -> Same {
    let opaques = pages.map(Page::btree_opaque);
    same("btpo_flags", opaques, |it| it.flags)?;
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
            same("line pointer", pages, |page| page.line_pointer(offset))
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
        same("visibility map", both, heapsim_page::VmBits::from_bits_truncate)
            .map_err(|it| it.within(format_args!("block {block}")))
    })
}

/// Compares every committed table that no lock hides, and adds the pages read to `count`.
pub(super) fn page_difference(
    server: &mut Server,
    world: &World,
    count: &mut u64,
) -> Result<Option<Field>, Error> {
    let relation = |file| world.storage().get(file).expect("it is in the catalog");
    let mut read =
        |name: &str, part, fork| server.pages(name, part, fork).inspect(|pages| *count += pages.len() as u64);
    for owner in world.catalog().committed_tables().filter(|table| !world.keeps_readers_out(table)) {
        for (table, is_toast) in owner.with_toast().zip([false, true]) {
            let (part, label) = if is_toast {
                (Part::Toast, format!("the TOAST table of {}", owner.name))
            } else {
                (Part::Itself, owner.name.clone())
            };
            let (pages, map, heap) =
                (read(&owner.name, part, "main")?, read(&owner.name, part, "vm")?, relation(table.file));
            let heaps = same_pages(pages, heap, |block, pages| same_heap_page(table, is_toast, block, pages));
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
