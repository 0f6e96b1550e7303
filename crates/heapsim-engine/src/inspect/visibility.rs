//! pg_visibility

use heapsim_page::{BlockNumber, ItemPointer, LinePointer, PageFlags, VmBits};
use heapsim_scenario::{SqlResult, Value};

use super::pages::tid;
use super::{Rows, block_number, int};
use crate::Liveness;
use crate::context::Cx;

impl Cx<'_> {
    /// The map bits of one block or of all, and with `with_flag` the page's own flag.
    pub(super) fn visibility(
        &mut self,
        name: &Value,
        block: Option<&Value>,
        with_flag: bool,
    ) -> SqlResult<Rows> {
        let file = self.peek_table(name)?.file;
        let relation = self.db.storage.relation(file);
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

    pub(super) fn visibility_summary(&mut self, name: &Value) -> SqlResult<Rows> {
        let file = self.peek_table(name)?.file;
        let vm = self.db.storage.relation(file).vm();
        Ok(vec![vec![int(vm.count(VmBits::ALL_VISIBLE)), int(vm.count(VmBits::ALL_FROZEN))]])
    }

    /// The tuples that contradict their page's all-visible bit, or with `frozen` its all-frozen bit.
    pub(super) fn check_visibility(&mut self, name: &Value, frozen: bool) -> SqlResult<Rows> {
        let file = self.peek_table(name)?.file;
        let running = self.db.procs().filter_map(|(_, proc)| proc.xids.first().copied());
        let oldest_running = running.fold(self.db.log.next().xid(), heapsim_page::TransactionId::older);
        let bit = if frozen { VmBits::ALL_FROZEN } else { VmBits::ALL_VISIBLE };
        let mut wrong = Rows::new();
        for block in (0..self.end_of(file).0).map(BlockNumber) {
            let marked = self.db.storage.map_bits(file, block).contains(bit);
            for at in self
                .page(file, block)
                .offsets()
                .filter(|_| marked)
                .map(|offset| ItemPointer::new(block, offset))
            {
                let contradicts = match frozen {
                    true => self.header(file, at).map(|it| it.xmin().is_normal() || it.raw_xmax.is_valid()),
                    false => self
                        .examine(file, at, |judge, it| {
                            judge.liveness(it) != Liveness::Live || !it.xmin().precedes(oldest_running)
                        })
                        .map(|it| it.1),
                };
                if contradicts.unwrap_or_else(|| {
                    self.page(file, block).line_pointer(at.offset) == Some(LinePointer::Dead)
                }) {
                    wrong.push(vec![tid(at)]);
                }
            }
        }
        Ok(wrong)
    }
}
