//! A heap page as text.

use heapsim_engine::Table;
use heapsim_page::{
    BlockNumber, Infomask, Infomask2, ItemPointer, LinePointer, Page, PageFlags, TupleHeader, VmBits,
};

use heapsim_scenario::ColumnSet;

use super::{or_none, show_values, words};

fn xmin(header: &TupleHeader) -> String {
    let hint = match (header.has(Infomask::XMIN_COMMITTED), header.has(Infomask::XMIN_INVALID)) {
        (true, true) => "f",
        (true, false) => "c",
        (false, true) => "a",
        (false, false) => "",
    };
    format!("{}{hint}", header.raw_xmin)
}

fn xmax(header: &TupleHeader) -> String {
    if !header.raw_xmax.is_valid() {
        return "-".into();
    }
    let multi = if header.has(Infomask::XMAX_IS_MULTI) { "m" } else { "" };
    let hint =
        words([(header.has(Infomask::XMAX_COMMITTED), "c"), (header.has(Infomask::XMAX_INVALID), "a")]);
    format!("{multi}{}{hint}", header.raw_xmax)
}

fn flags(header: &TupleHeader) -> String {
    let lock = header.infomask & Infomask::XMAX_SHR_LOCK;
    let is_lock = header.has(Infomask::XMAX_LOCK_ONLY);
    words([
        (header.infomask2.contains(Infomask2::HOT_UPDATED), "hot"),
        (header.infomask2.contains(Infomask2::ONLY_TUPLE), "only"),
        (header.infomask2.contains(Infomask2::PARTIALLY_UPDATED), "phot"),
        (header.infomask2.contains(Infomask2::PARTIAL_TUPLE), "partial"),
        (header.has(Infomask::MOVED_OFF), "warm"),
        (header.has(Infomask::MOVED_IN), "new"),
        (header.infomask2.contains(Infomask2::KEYS_UPDATED), "keys"),
        (is_lock && lock == Infomask::XMAX_KEYSHR_LOCK, "keyshare"),
        (is_lock && lock == Infomask::XMAX_SHR_LOCK, "share"),
        (is_lock && lock == Infomask::XMAX_EXCL_LOCK, "excl"),
        (header.has(Infomask::COMBOCID), "combo"),
    ])
}

/// The lines of a heap page. The first continues the page's name.
pub(super) fn draw(table: &Table, block: BlockNumber, page: &Page, map: VmBits) -> Vec<String> {
    let has = |flag| page.flags().contains(flag);
    let page_flags = words([
        (has(PageFlags::HAS_FREE_LINES), "free-lines"),
        (has(PageFlags::PAGE_FULL), "full"),
        (has(PageFlags::ALL_VISIBLE), "all-visible"),
    ]);
    let map =
        words([(map.contains(VmBits::ALL_VISIBLE), "visible"), (map.contains(VmBits::ALL_FROZEN), "frozen")]);
    // The columns are as wide as the xids need, which does not change from one tuple to the next.
    let headers = page.offsets().filter_map(|offset| page.tuple_header(offset));
    let digits = headers.map(|it| it.raw_xmin.0.max(it.raw_xmax.0).to_string().len()).max();
    let wide = if digits > Some(5) { 11 } else { 6 };
    let columns = |cells: [&str; 8]| {
        let [lp, off, len, xmin, xmax, next, flags, row] = cells;
        format!("{lp:>5} {off:>5} {len:>5} {xmin:wide$} {xmax:wide$} {next:7} {flags:9} {row}")
    };
    let mut lines = vec![
        format!("heap, lower {}, upper {}, prune_xid {}", page.lower(), page.upper(), page.prune_xid()),
        format!("  flags: {}; map: {}", or_none(page_flags), or_none(map)),
        columns(["lp", "off", "len", "xmin", "xmax", "next", "flags", "row"]),
    ];
    let pointers: Vec<_> = page.line_pointers().collect();
    for run in pointers.chunk_by(|a, b| a.1 == b.1 && matches!(a.1, LinePointer::Unused | LinePointer::Dead))
    {
        let (offset, pointer) = run[0];
        let through =
            if run.len() > 1 { format!(", through {}", run[run.len() - 1].0) } else { String::new() };
        lines.push(match (pointer, page.heap_tuple_at(pointer)) {
            (LinePointer::Unused, _) => format!("{offset:>5}  unused{through}"),
            (LinePointer::Redirect(target), _) => format!("{offset:>5}  redirect to {target}"),
            (LinePointer::Stub { .. }, _) if let Some(stub) = page.stub(offset) => {
                let columns = ColumnSet::from_bits(stub.columns)
                    .iter()
                    .filter_map(|at| Some(table.columns.get(at)?.name.as_str()));
                format!(
                    "{offset:>5}  stub to {}, columns {{{}}}",
                    stub.next,
                    columns.collect::<Vec<_>>().join(",")
                )
            }
            (LinePointer::Normal { .. }, Some(tuple)) => {
                let (header, (off, _, len)) = (tuple.header(), pointer.fields());
                let next = if header.ctid == ItemPointer::new(block, offset) {
                    "-".into()
                } else {
                    header.ctid.to_string()
                };
                let row = show_values(table.columns.iter().map(|it| it.ty), tuple.datums(&table.attributes));
                let [lp, off, len] = [offset.0, off, len].map(|number| number.to_string());
                columns([&lp, &off, &len, &xmin(&header), &xmax(&header), &next, &flags(&header), &row])
            }
            (LinePointer::Normal { .. } | LinePointer::Stub { .. }, None) => {
                format!("{offset:>5}  damaged: {pointer:?}")
            }
            _ => format!("{offset:>5}  dead{through}"),
        });
    }
    lines
}
