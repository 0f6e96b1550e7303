//! pageinspect

use heapsim_page::{BlockSize, BtreeFlags, BtreeMeta, BtreeOpaque, ItemPointer, MAXALIGN, Page};
use heapsim_scenario::{IndexMethod, Reply, SqlError, SqlResult, Value};
use heapsim_storage::model::SpareBit;
use heapsim_storage::{Cx, FileId, RelationRef, Table};

use super::{Opening, Rows, block_number, int, size, text_of};

const TOAST_POINTER_BYTES: usize = 18;
const INFOMASK_NAMES: [&str; 16] = [
    "HASNULL",
    "HASVARWIDTH",
    "HASEXTERNAL",
    "HASOID_OLD",
    "XMAX_KEYSHR_LOCK",
    "COMBOCID",
    "XMAX_EXCL_LOCK",
    "XMAX_LOCK_ONLY",
    "XMIN_COMMITTED",
    "XMIN_INVALID",
    "XMAX_COMMITTED",
    "XMAX_INVALID",
    "XMAX_IS_MULTI",
    "UPDATED",
    "MOVED_OFF",
    "MOVED_IN",
];
const INFOMASK2_NAMES: [(i64, &str); 3] =
    [(0x2000, "KEYS_UPDATED"), (0x4000, "HOT_UPDATED"), (0x8000, "ONLY_TUPLE")];
const COMBINED_NAMES: [(i64, &str); 3] =
    [(0x0050, "XMAX_SHR_LOCK"), (0x0300, "XMIN_FROZEN"), (0xc000, "MOVED")];

pub(super) fn tid(tid: ItemPointer) -> Value {
    Value::Tid(tid.block.0, tid.offset.0)
}

pub(super) fn page_of(raw: &Value, size: BlockSize) -> SqlResult<Page> {
    let length = raw.as_bytes().map_or(0, <[u8]>::len);
    let page = if let Value::Bytes(bytes) = raw { Page::from_bytes(bytes) } else { None };
    page.filter(|page| page.size() == size).ok_or_else(|| {
        SqlError::new("invalid page size")
            .with_detail(format!("Expected {} bytes, got {length}.", size.bytes()))
    })
}

/// [`page_of`] for `heap_page_items`, which takes anything that has room for a page header.
pub(super) fn heap_page_of(raw: &Value, size: BlockSize) -> SqlResult<Page> {
    match raw.as_bytes().map_or(0, <[u8]>::len) {
        length @ ..24 => Err(SqlError::new(format!("input page too small ({length} bytes)"))),
        _ => page_of(raw, size).map_err(|_| SqlError::unsupported("heap_page_items of part of a page")),
    }
}

pub(super) fn heap_page_items(page: &Page) -> Rows {
    let row = |(offset, pointer): (heapsim_page::OffsetNumber, heapsim_page::LinePointer)| {
        let (off, flags, len) = pointer.fields();
        let mut row = Vec::with_capacity(14);
        row.extend([int(offset.0), int(off), int(flags), int(len)]);
        let tuple =
            page.item(offset).filter(|item| item.len() >= 24 && usize::from(off).is_multiple_of(MAXALIGN));
        if let Some(tuple) = tuple.and_then(heapsim_page::HeapTuple::new) {
            let header = tuple.header();
            let bit = |byte: &u8, at: u8| if byte >> at & 1 == 1 { '1' } else { '0' };
            let bits = tuple.null_bitmap().map(|map| {
                map.iter().flat_map(|byte| (0..8).map(move |at| bit(byte, at))).collect::<String>()
            });
            row.extend([
                int(header.raw_xmin.0),
                int(header.raw_xmax.0),
                int(header.cid.0.cast_signed()),
                tid(header.ctid),
            ]);
            row.extend([int(header.infomask2.bits()), int(header.infomask.bits()), int(header.hoff)]);
            row.extend([
                bits.map_or(Value::Null, Value::text),
                Value::Null,
                Value::Bytes(tuple.data().into()),
            ]);
        }
        row.resize(14, Value::Null);
        row
    };
    page.line_pointers().map(row).collect()
}

pub(super) fn page_header(page: &Page) -> Rows {
    let (page_size, version) = page.size_and_version();
    let lsn = Value::text(format!("{:X}/{:X}", page.lsn() >> 32, page.lsn() as u32));
    let mut row = vec![lsn, int(page.checksum().cast_signed()), int(page.flags().bits().cast_signed())];
    row.extend([page.lower(), page.upper(), page.special(), page_size].map(size));
    row.extend([int(version), int(page.prune_xid().0)]);
    vec![row]
}

pub(super) fn infomask_flags(infomask: &Value, infomask2: &Value, own: &[SpareBit]) -> Rows {
    fn set_in(
        mask: &Value,
        names: impl IntoIterator<Item = (i64, &'static str)>,
    ) -> impl Iterator<Item = Value> {
        let mask = mask.as_int().unwrap_or(0);
        names
            .into_iter()
            .filter(move |(bits, _)| mask & bits == *bits)
            .map(|(_, name)| Value::text(format!("HEAP_{name}")))
    }
    let name = |(bit, name)| {
        (bit, own.iter().find(|it| i64::from(it.flags.0.bits()) == bit).map_or(name, |it| it.name))
    };
    let spare = own.iter().filter(|it| !it.flags.1.is_empty()).map(|it| (it.flags.1.bits().into(), it.name));
    let raw = set_in(infomask, (0..).map(|bit| 1 << bit).zip(INFOMASK_NAMES).take(16).map(name))
        .chain(set_in(infomask2, INFOMASK2_NAMES.into_iter().chain(spare)));
    vec![vec![Value::Array(raw.collect()), Value::Array(set_in(infomask, COMBINED_NAMES).collect())]]
}

/// The items of a page that is the given `block` of an index, or that came as a `bytea`.
pub(super) fn bt_page_items(cx: &mut Cx<'_>, page: &Page, block: Option<&Value>) -> SqlResult<Rows> {
    let opaque = page.btree_opaque();
    if page.is_new() {
        return Ok(Rows::new());
    }
    if page.special() + BtreeOpaque::SIZE != page.size().bytes() {
        let detail = format!(
            "Expected special size {}, got {}.",
            BtreeOpaque::SIZE,
            page.size().bytes().saturating_sub(page.special())
        );
        return Err(SqlError::new("input page is not a valid btree page").with_detail(detail));
    }
    if opaque.flags.contains(BtreeFlags::META) {
        return Err(SqlError::new("block is a meta page"));
    }
    if opaque.flags.contains(BtreeFlags::DELETED) {
        let notices = match block.and_then(Value::as_int) {
            Some(block) => vec![format!("page from block {block} is deleted")],
            None => vec!["page is deleted".into(), "page from block is deleted".into()],
        };
        notices.into_iter().for_each(|text| cx.reply(Reply::Notice(text)));
        return Ok(Rows::new());
    }
    let row = |offset| {
        let tuple = page.index_tuple(offset).ok_or_else(|| SqlError::new("invalid ItemId"))?;
        let is_entry = opaque.flags.contains(BtreeFlags::LEAF) && offset >= opaque.first_data_offset();
        let data: Vec<_> = tuple.data().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(vec![
            int(offset.0),
            tid(tuple.raw_tid()),
            size(tuple.stated_size()),
            Value::Bool(tuple.has_nulls()),
            Value::Bool(tuple.has_varlena()),
            Value::text(data.join(" ")),
            if is_entry { Value::Bool(page.is_killed(offset)) } else { Value::Null },
            tuple.heap_tids().next().map_or(Value::Null, tid),
            if tuple.is_posting() { Value::Array(tuple.heap_tids().map(tid).collect()) } else { Value::Null },
        ])
    };
    page.offsets().map(row).collect()
}

pub(super) fn bt_page_stats(page: &Page, block: &Value) -> Rows {
    let opaque = page.btree_opaque();
    let is = |flag| opaque.flags.contains(flag);
    let kind = match (is(BtreeFlags::DELETED), is(BtreeFlags::LEAF), is(BtreeFlags::ROOT)) {
        (true, true, _) => "d",
        (true, false, _) => "D",
        (_, true, _) => "l",
        (_, _, true) => "r",
        _ => "i",
    };
    let offsets = page.offsets().filter(|_| !is(BtreeFlags::DELETED));
    let (items, dead) =
        (offsets.clone().count(), offsets.clone().filter(|&offset| page.is_killed(offset)).count());
    let bytes: usize = offsets.filter_map(|offset| page.item(offset)).map(<[u8]>::len).sum();
    let mut row = vec![block.clone(), Value::text(kind)];
    row.extend([items - dead, dead, bytes / items.max(1), page.size().bytes(), page.free_space()].map(size));
    row.extend([opaque.prev, opaque.next].map(|link| int(link.unwrap_or_default().0)));
    row.extend([int(opaque.level), int(opaque.flags.bits())]);
    vec![row]
}

fn open_btree(cx: &mut Cx<'_>, name: &Value) -> SqlResult<FileId> {
    // An index can have an xid in a deleted page, or a time in a key.
    cx.tally.has_shown_a_counter = true;
    match Opening::Relation.open(cx, name).map_err(SqlError::without_position)? {
        RelationRef::Index(_, index) if index.method == IndexMethod::Btree => Ok(index.file),
        _ => Err(SqlError::new(format!("\"{}\" is not a btree index", text_of(name)))),
    }
}

pub(super) fn btree_page(cx: &mut Cx<'_>, name: &Value, block: &Value) -> SqlResult<Page> {
    let file = open_btree(cx, name)?;
    let number = block_number(block)
        .map_err(|error| SqlError::new(format!("{error} {}", block.as_int().unwrap_or(0))))?;
    if number == BtreeMeta::BLOCK {
        return Err(SqlError::new("block 0 is a meta page"));
    }
    let page = cx.db.storage.page(file, number);
    page.cloned().ok_or_else(|| SqlError::new(format!("block number {number} is out of range")))
}

pub(super) fn bt_metap(cx: &mut Cx<'_>, name: &Value) -> SqlResult<Rows> {
    let file = open_btree(cx, name)?;
    let meta = cx.linked_page(file, BtreeMeta::BLOCK)?.btree_meta();
    let [root, fast_root] = [meta.root, meta.fast_root].map(|block| block.unwrap_or_default().0);
    let mut row = [
        BtreeMeta::MAGIC,
        BtreeMeta::VERSION,
        root,
        meta.level,
        fast_root,
        meta.fast_level,
        meta.deleted_pages,
    ]
    .map(int)
    .to_vec();
    row.extend([int(-1), Value::Bool(meta.all_equal_image)]);
    Ok(vec![row])
}

/// The stored bytes of each of a tuple's columns.
pub(super) fn tuple_data_split(
    table: &Table,
    data: &Value,
    (infomask, infomask2): (&Value, &Value),
    bits: &str,
    detoasts: bool,
) -> SqlResult<Value> {
    let (data, count) =
        (data.as_bytes().unwrap_or_default(), (infomask2.as_int().unwrap_or(0) & 0x7ff) as usize);
    if detoasts && table.attributes.iter().any(|it| it.width.is_none()) {
        return Err(SqlError::unsupported("splitting a tuple with do_detoast"));
    }
    if count > table.columns.len() {
        return Err(SqlError::new(
            "number of attributes in tuple header is greater than number of attributes in tuple descriptor",
        ));
    }
    let has_nulls = infomask.as_int().unwrap_or(0) & 1 == 1;
    let (mut at, mut values) = (0, vec![Value::Null; table.columns.len()]);
    for (position, attribute) in table.attributes[..count]
        .iter()
        .enumerate()
        .filter(|(position, _)| !has_nulls || bits.as_bytes().get(*position) == Some(&b'1'))
    {
        if attribute.width.is_some() || data.get(at) == Some(&0) {
            at = at.next_multiple_of(attribute.align.into());
        }
        let length = match (attribute.width, data.get(at..).unwrap_or_default()) {
            (Some(width), _) => width.into(),
            (None, [1, ..]) => TOAST_POINTER_BYTES,
            (None, [short, ..]) if short & 1 == 1 => usize::from(short >> 1),
            (None, &[a, b, c, d, ..]) => (u32::from_le_bytes([a, b, c, d]) >> 2) as usize,
            (None, _) => data.len(),
        };
        values[position] = Value::Bytes(
            data.get(at..at + length).ok_or_else(|| SqlError::new("unexpected end of tuple data"))?.into(),
        );
        at += length;
    }
    if at != data.len() {
        return Err(SqlError::new("end of tuple reached without looking at all its data"));
    }
    Ok(Value::Array(values.into()))
}
