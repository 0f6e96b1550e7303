//! Following a page through a run, to show how it came to be as it is.

use heapsim_engine::{PageId, Storage};
use heapsim_page::{Page, VmBits};

use crate::{Moment, Simulation, Spectator};

/// A page with its bits in the visibility map.
#[derive(Clone, Debug)]
pub struct PageState {
    /// Its bytes.
    pub page: Page,
    /// Its bits, which only a heap page has.
    pub map: VmBits,
}

/// A page and the last change to it.
#[derive(Clone, Debug)]
pub struct Watch {
    /// Which page.
    pub id: PageId,
    /// The page before that change, if it existed.
    pub before: Option<PageState>,
    /// The page now, if it exists.
    pub after: Option<PageState>,
    /// The step that made the change.
    pub changed_at: Option<Moment>,
}

impl Watch {
    /// Follows the page from the start of a run.
    pub fn new(id: PageId) -> Self {
        Self { id, before: None, after: None, changed_at: None }
    }

    fn update(&mut self, storage: &Storage, moment: &Moment) {
        let (file, block) = self.id;
        let now = storage.get(file).and_then(|it| Some((it.page(block)?, it.vm().get(block))));
        if now.map(|(page, map)| (page.bytes(), map))
            != self.after.as_ref().map(|it| (it.page.bytes(), it.map))
        {
            self.before = self.after.take();
            self.after = now.map(|(page, map)| PageState { page: page.clone(), map });
            self.changed_at = Some(moment.clone());
        }
    }
}

impl Spectator for Vec<Watch> {
    fn see(&mut self, sim: &Simulation, moment: &Moment) {
        self.iter_mut().for_each(|watch| watch.update(sim.world().storage(), moment));
    }
}
