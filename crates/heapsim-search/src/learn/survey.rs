//! Finding the shapes that a state has.

use heapsim_engine::{Marks, PageId, Progress, World};
use heapsim_page::{Infomask, Infomask2};

use super::shape::{Family, Fates, Shape, bits, chain_flags, mix};
use super::stance::{Command, Stance};
use crate::Simulation;
use crate::case::backend_of;

/// The versions on so many of the heap pages that changed last are looked at.
const RECENT_PAGES: usize = 4;

/// The kinds of thing that a session lives through. Each comes with the number of a mark or of a [`Command`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Happening {
    OwnMark,
    OthersMark,
    OthersWrite,
    PinnedHeapPageWritten,
    PinnedIndexPageWritten,
}

/// Where a session stands, and what has happened since it took hold of a snapshot or stopped in a statement.
#[derive(Clone, Debug, Default)]
struct Standing {
    stance: Option<Stance>,
    past: Option<Vec<(Happening, u64)>>,
}

impl Standing {
    fn note(&mut self, happening: Happening, number: u64) {
        if let Some(past) = self.past.as_mut().filter(|it| !it.contains(&(happening, number))) {
            past.push((happening, number));
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Surveyor {
    focus: Option<usize>,
    sessions: Vec<Standing>,
    recent: Vec<PageId>,
    /// The marks that the last act reached.
    marks: Marks,
    /// Whether it changed anything but the stances.
    had_effect: bool,
    stances_before: u64,
}

fn is_heap_page(world: &World, (file, block): PageId) -> bool {
    let page = world.storage().get(file).and_then(|it| it.page(block)).filter(|it| !it.is_new());
    page.is_some_and(|it| it.special() == it.bytes().len())
}

impl Surveyor {
    pub(crate) fn new(focus: Option<usize>) -> Self {
        Self { focus, ..Self::default() }
    }

    fn stances(&self) -> impl Iterator<Item = Stance> {
        self.sessions.iter().filter_map(|it| it.stance)
    }

    fn hash_of_stances(&self) -> u64 {
        self.stances().map(|it| it.code).fold(1, mix)
    }

    /// How many sessions are in the middle of something.
    pub(crate) fn open_sessions(&self) -> usize {
        self.stances().count()
    }

    pub(crate) fn begin_act(&mut self) {
        (self.marks, self.had_effect, self.stances_before) =
            (Marks::default(), false, self.hash_of_stances());
    }

    /// Whether the last act has led to another state.
    pub(crate) fn has_news(&self) -> bool {
        self.had_effect || self.stances_before != self.hash_of_stances()
    }

    /// Takes in a move in which `mover` reached `marks`.
    pub(crate) fn after_move(
        &mut self,
        sim: &mut Simulation,
        (mover, progress): (usize, Progress),
        marks: Marks,
    ) {
        let mut changed = sim.trail.replace(Vec::new()).unwrap_or_default();
        changed.sort_unstable();
        changed.dedup();
        self.sessions.resize(self.sessions.len().max(mover + 1), Standing::default());
        let (world, backend) = (sim.world(), backend_of(mover));
        let (command, has_stopped) = (Command::of(sim, backend), progress != Progress::Finished);
        self.marks |= marks;
        self.had_effect |= !changed.is_empty() || has_stopped || command.acts_beside_pages();
        for &page in changed.iter().filter(|it| is_heap_page(world, **it)) {
            self.recent.retain(|it| *it != page);
            self.recent.truncate(RECENT_PAGES - 1);
            self.recent.insert(0, page);
        }

        for (at, other) in
            self.sessions.iter_mut().enumerate().filter(|(at, it)| *at != mover && it.past.is_some())
        {
            marks.iter().for_each(|mark| other.note(Happening::OthersMark, mark as u64));
            if !changed.is_empty() {
                other.note(Happening::OthersWrite, command as u64);
            }
            for pin in world.storage().pins().filter(|it| it.0 == backend_of(at) && changed.contains(&it.1)) {
                let happening = if is_heap_page(world, pin.1) {
                    Happening::PinnedHeapPageWritten
                } else {
                    Happening::PinnedIndexPageWritten
                };
                other.note(happening, command as u64);
            }
        }

        let (own, held) = (&mut self.sessions[mover], world.holdings(backend));
        own.stance = Stance::of(world, backend);
        own.past = (has_stopped || held.transaction_snapshot || held.cursor)
            .then(|| own.past.take().unwrap_or_default());
        if has_stopped {
            marks.iter().for_each(|mark| own.note(Happening::OwnMark, mark as u64));
        }
    }

    fn survey_page(&self, fates: Fates<'_>, (file, block): PageId, shapes: &mut Vec<Shape>) {
        let Some(relation) = fates.world.storage().get(file) else { return };
        let Some(page) = relation.page(block).filter(|it| !it.is_new()) else { return };
        let map = u64::from(relation.vm().get(block).bits());
        let indexes =
            fates.world.catalog().all_definitions().filter(|it| it.file == file).flat_map(|it| &it.indexes);
        let methods = indexes.fold(0, |all, it| all | 1 << it.method as u64);
        for (offset, _) in page.line_pointers() {
            let Some(header) = page.tuple_header(offset) else { continue };
            let (life, is_toasted) = (fates.life(&header), header.has(Infomask::HASEXTERNAL));
            let is_last = (header.ctid.block, header.ctid.offset) == (block, offset);
            let flags = chain_flags(&header) << 2 | bits([is_toasted, is_last]);
            let locks = u64::from((header.infomask & Infomask::XMAX_SHR_LOCK).bits());
            shapes.push(Shape::of(Family::Version, [life, flags, locks << 2 | map]));
            if !is_last {
                let next =
                    relation.page(header.ctid.block).and_then(|it| it.tuple_header(header.ctid.offset));
                let follows = next.as_ref().is_some_and(|it| fates.updater(&header) == Some(it.raw_xmin));
                let link = bits([
                    is_toasted,
                    header.infomask2.contains(Infomask2::HOT_UPDATED),
                    next.is_some(),
                    follows,
                ]);
                shapes.push(Shape::of(Family::Link, [life, link, next.map_or(0, |it| fates.life(&it))]));
            }
            for (at, stance) in self.sessions.iter().enumerate().filter_map(|(at, it)| Some((at, it.stance?)))
            {
                if stance.is_idle {
                    shapes.push(Shape::of(
                        Family::Setting,
                        [life >> 3, stance.code, methods << 1 | u64::from(is_last)],
                    ));
                }
                let family = if stance.is_idle { Family::Holder } else { Family::Pause };
                shapes.push(Shape::of(family, [life, stance.code, fates.bond(backend_of(at), &header)]));
            }
        }
    }

    /// The shapes of the present state, in order.
    pub(crate) fn shapes(&self, world: &World) -> Vec<Shape> {
        let (fates, mut shapes) = (Fates::new(world, self.sessions.len()), Vec::with_capacity(64));
        self.recent.iter().for_each(|page| self.survey_page(fates, *page, &mut shapes));
        let open = self.sessions.iter().filter_map(|it| Some((it.stance?.code, &it.past)));
        for (at, (stance, past)) in open.enumerate() {
            let overlap = |other: u64| Shape::of(Family::Overlap, [stance.min(other), stance.max(other), 0]);
            shapes.extend(self.stances().take(at).map(|it| it.code).chain([0]).map(overlap));
            let lived = |it: &(Happening, u64)| Shape::of(Family::Past, [stance, it.0 as u64, it.1]);
            shapes.extend(past.iter().flatten().map(lived));
        }
        let is_calm = u64::from(self.open_sessions() == 0);
        shapes.extend(self.marks.iter().map(|mark| Shape::of(Family::Mark, [mark as u64, is_calm, 0])));
        shapes.sort_unstable();
        shapes.dedup();
        if self.focus.is_some_and(|it| self.marks.contains(it)) {
            let near: Vec<_> = shapes.iter().map(|it| Shape::of(Family::Focus, [it.0, 0, 0])).collect();
            shapes.extend(near);
        }
        shapes
    }
}
