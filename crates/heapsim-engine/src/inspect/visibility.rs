//! pg_visibility

use heapsim_page::{BlockNumber, ItemPointer, LinePointer, PageFlags, VmBits};
use heapsim_scenario::{SqlResult, Value};
use heapsim_storage::xact::Liveness;
use heapsim_storage::{Cx, FileId};

use super::pages::tid;
use super::{Rows, block_number, int, open_table};

pub(super) fn heap_of(cx: &Cx<'_>, name: &Value) -> SqlResult<FileId> {
    let complaint = |name: &str| format!("relation \"{name}\" is of wrong relation kind");
    Ok(open_table(cx, name, complaint)?.file)
}

/// The map bits of one block or of all, and with `with_flag` the page's own flag.
pub(super) fn pg_visibility(
    cx: &mut Cx<'_>,
    name: &Value,
    block: Option<&Value>,
    with_flag: bool,
) -> SqlResult<Rows> {
    let file = heap_of(cx, name)?;
    let relation = cx.db.storage.relation(file);
    let row = |block: BlockNumber| {
        let bits = relation.vm().get(block);
        let flag = relation.page(block).is_some_and(|page| page.flags().contains(PageFlags::ALL_VISIBLE));
        let truths = [bits.contains(VmBits::ALL_VISIBLE), bits.contains(VmBits::ALL_FROZEN)];
        truths.into_iter().chain(with_flag.then_some(flag)).map(Value::Bool)
    };
    Ok(match block {
        Some(block) => vec![row(block_number(block)?).collect()],
        None => relation
            .pages()
            .map(|(block, _)| std::iter::once(int(block.0)).chain(row(block)).collect())
            .collect(),
    })
}

pub(super) fn pg_visibility_map_summary(cx: &mut Cx<'_>, name: &Value) -> SqlResult<Rows> {
    let file = heap_of(cx, name)?;
    let vm = cx.db.storage.relation(file).vm();
    Ok(vec![vec![int(vm.count(VmBits::ALL_VISIBLE)), int(vm.count(VmBits::ALL_FROZEN))]])
}

/// The tuples that contradict their page's all-visible bit, or with `frozen` its all-frozen bit.
pub(super) fn pg_check_visible(cx: &mut Cx<'_>, name: &Value, frozen: bool) -> SqlResult<Rows> {
    let file = heap_of(cx, name)?;
    let running = cx.db.procs().filter_map(|(_, proc)| proc.xids.first().copied());
    let oldest_running = running.fold(cx.db.log.next().xid(), heapsim_page::TransactionId::older);
    let bit = if frozen { VmBits::ALL_FROZEN } else { VmBits::ALL_VISIBLE };
    let mut wrong = Rows::new();
    for block in (0..cx.end_of(file).0).map(BlockNumber) {
        let marked = cx.db.storage.map_bits(file, block).contains(bit);
        for at in
            cx.page(file, block).offsets().filter(|_| marked).map(|offset| ItemPointer::new(block, offset))
        {
            let contradicts = match frozen {
                true => cx.header(file, at).map(|it| it.xmin().is_normal() || it.raw_xmax.is_valid()),
                false => cx
                    .examine(file, at, |visibility, it| {
                        visibility.satisfies_vacuum_horizon(it) != Liveness::Live
                            || !it.xmin().precedes(oldest_running)
                    })
                    .map(|it| it.1),
            };
            if contradicts
                .unwrap_or_else(|| cx.page(file, block).line_pointer(at.offset) == Some(LinePointer::Dead))
            {
                wrong.push(vec![tid(at)]);
            }
        }
    }
    Ok(wrong)
}
