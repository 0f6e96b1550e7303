//! Finding a leaf without a descent, when a statement's keys come in order.
//!
//! This is not PostgreSQL's cache of the rightmost leaf, and leaves no trace: a finger is used only where the keys on its
//! page prove that a descent would end there. It lasts for one step, so it is no part of a world's state.

use heapsim_page::{BlockNumber, OffsetNumber};
use smallvec::SmallVec;

use super::key::SearchKey;
use crate::FileId;
use crate::context::Cx;

/// Where this step last put an entry in each btree.
#[derive(Debug, Default)]
pub(crate) struct Fingers(SmallVec<[(FileId, BlockNumber, OffsetNumber); 4]>);

impl Fingers {
    #[inline]
    pub(super) fn put(&mut self, file: FileId, leaf: BlockNumber, offset: OffsetNumber) {
        match self.0.iter_mut().find(|it| it.0 == file) {
            Some(finger) => *finger = (file, leaf, offset),
            None => self.0.push((file, leaf, offset)),
        }
    }
}

impl Cx<'_> {
    /// The leaf where `key` belongs, and perhaps an entry there that it comes after. An empty tree gets a leaf.
    #[inline]
    pub(super) fn find_leaf(&mut self, key: &SearchKey<'_>) -> (BlockNumber, Option<OffsetNumber>) {
        let file = key.index.file;
        if let Some(&(_, leaf, offset)) = self.fingers.0.iter().find(|it| it.0 == file) {
            let page = self.page(file, leaf);
            // If the entry has moved, whatever is there now serves. The key cannot both follow the high key and
            // not be beyond it.
            if page.btree_opaque().is_live_leaf()
                && key.follows(page.btree_items(), offset)
                && !key.is_beyond(page)
            {
                return (leaf, Some(offset));
            }
        }
        let top = self.btree_meta(file).fast_root.unwrap_or_else(|| self.create_first_leaf(file));
        (self.descend(*key, top).1, None)
    }
}
