//! Recording what each step of a run changed.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use heapsim_engine::{FileId, PageId, Progress, ServerView, Table};
use heapsim_page::{BlockNumber, Page, VmBits};
use heapsim_scenario::{Reply, ResultSet};
use heapsim_search::{Moment, Simulation, Spectator};

use super::cells::{self, Cells, Place};
use super::film::{self, Cell, PageName};
use crate::Outcome;
use crate::layout::{Schema, Shape};
use crate::recipe::Recipe;

// These keep a page small enough for a browser. Where they bite, it is a run's earliest steps that are left out.
const MAX_STEPS: u64 = 20_000;
const MAX_CHANGES: usize = 400_000;
/// How much of the start of each relation is drawn, beside the pages that a violation names.
const MAX_RELATION_BYTES: usize = 1 << 20;
const MAX_ROWS: usize = 20;
const MAX_TEXT_CHARS: usize = 2000;

/// A step, and the cells that it changed. `None` removes one.
struct Frame {
    step: film::Step,
    changes: Vec<((Place, String), Option<Cell>)>,
}

/// A page as it was last drawn.
struct Seen {
    page: Page,
    map: VmBits,
    cells: Cells,
}

struct Recorder {
    recipe: Arc<Recipe>,
    /// The number of the last step that is not recorded.
    skipped: u64,
    named: Vec<PageId>,
    /// By number: its file, and what the viewer is told of it.
    relations: Vec<(FileId, film::Relation)>,
    shows_standby: bool,
    seen: BTreeMap<Place, Seen>,
    /// The cells before the first frame.
    base: Cells,
    frames: VecDeque<Frame>,
    changes: usize,
}

fn shorten(text: &str) -> String {
    let text = text.trim_matches('\n').trim_end();
    text.char_indices().nth(MAX_TEXT_CHARS).map_or(text.into(), |(cut, _)| format!("{} ..", &text[..cut]))
}

fn show_reply(reply: &Reply) -> String {
    match reply {
        Reply::Rows(all) => {
            let rows = all.rows.iter().take(MAX_ROWS).cloned().collect();
            let mut text = String::new();
            heapsim_sql::psql::write_rows(
                &mut text,
                &ResultSet { columns: all.columns.clone(), rows },
                false,
            );
            match all.rows.len() {
                count if count > MAX_ROWS => {
                    format!("{} of {count})\n", text.trim_end().trim_end_matches(')'))
                }
                _ => text,
            }
        }
        Reply::Info(text) => format!("INFO:  {text}\n"),
        Reply::Notice(text) => format!("NOTICE:  {text}\n"),
        Reply::Warning(text) => format!("WARNING:  {text}\n"),
        Reply::Error(error) => format!("ERROR:  {error}\n"),
    }
}

fn page_name((relation, block): Place) -> PageName {
    format!("{relation}/{block}")
}

fn list_cells(cells: impl IntoIterator<Item = ((Place, String), Option<Cell>)>) -> Vec<film::Change> {
    cells.into_iter().map(|((place, name), value)| (page_name(place), name, value)).collect()
}

impl Recorder {
    fn find(&self, is_standby: bool, file: FileId) -> Option<usize> {
        self.relations.iter().rposition(|it| it.0 == file && it.1.standby == is_standby)
    }

    fn number(&mut self, is_standby: bool, shape: Shape<'_>) -> usize {
        self.find(is_standby, shape.file()).unwrap_or_else(|| {
            let heap = matches!(shape, Shape::Heap(_));
            self.relations.push((
                shape.file(),
                film::Relation { name: shape.name().into(), heap, standby: is_standby },
            ));
            self.relations.len() - 1
        })
    }

    /// Draws the pages of a table and its indexes into `now`, taking those that have not changed from `self.seen`.
    fn look_at(
        &mut self,
        (server, is_standby): (ServerView<'_>, bool),
        table: &Table,
        now: &mut BTreeMap<Place, Seen>,
        new: &mut Cells,
    ) {
        let (storage, heap) = (server.storage(), self.number(is_standby, Shape::Heap(table)));
        let most = MAX_RELATION_BYTES / storage.block_size().bytes();
        for shape in Shape::all_of(table) {
            let (number, Some(relation)) = (self.number(is_standby, shape), storage.get(shape.file())) else {
                continue;
            };
            let draws =
                |file, block: BlockNumber| block.index() < most || self.named.contains(&(file, block));
            for (block, page) in relation.pages() {
                let (place, map, is_drawn) =
                    ((number, block), relation.vm().get(block), draws(shape.file(), block));
                if now.contains_key(&place) {
                    continue;
                }
                if self.seen.get(&place).is_some_and(|it| it.page.is_shared_with(page) && it.map == map) {
                    now.extend(self.seen.remove_entry(&place));
                    continue;
                }
                let pages = (self.seen.get(&place).map(|it| &it.page), page);
                let fresh = match shape {
                    Shape::Heap(_) if !is_drawn => continue,
                    Shape::Heap(_) => {
                        cells::of_heap(Schema::Table(table), server.model().spare_bits(), place, pages, map)
                    }
                    Shape::Index(index) => {
                        cells::of_index(index, (place, is_drawn), pages, heap, |it| draws(table.file, it))
                    }
                };
                let mut cells = self.seen.remove(&place).map(|it| it.cells).unwrap_or_default();
                for (key, value) in fresh {
                    let old = if value.is_none() {
                        cells.remove(&key)
                    } else {
                        cells.insert(key.clone(), value.clone())
                    };
                    if old.flatten() != value {
                        new.insert(key, value);
                    }
                }
                now.insert(place, Seen { page: page.clone(), map, cells });
            }
        }
    }

    fn describe(&self, sim: &Simulation, moment: &Moment, pins: Vec<(u8, PageName)>) -> film::Step {
        let origin = moment.query.origin.as_deref();
        let replies =
            sim.world().replies(moment.backend).iter().filter(|_| moment.progress == Progress::Finished);
        film::Step {
            number: moment.number,
            lane: moment.backend.0,
            name: moment.step.map(|step| self.recipe.case.spec.step(step).name.clone()),
            line: origin.and_then(|it| it.lines.first().copied()),
            sql: shorten(origin.map_or("", |it| it.text.trim())),
            status: match moment.progress {
                Progress::Finished => String::new(),
                Progress::Paused(point) => format!("paused at {point}"),
                Progress::Blocked => "waiting".into(),
            },
            output: shorten(&replies.map(|(_, reply)| show_reply(reply)).collect::<String>()),
            pins,
            changes: Vec::new(),
        }
    }

    fn forget_first_frame(&mut self) {
        for (key, value) in self.frames.pop_front().into_iter().flat_map(|it| it.changes) {
            self.changes -= 1;
            _ = if value.is_none() { self.base.remove(&key) } else { self.base.insert(key, value) };
        }
    }
}

impl Spectator for Recorder {
    fn see(&mut self, sim: &Simulation, moment: &Moment) {
        let world = sim.world();
        self.shows_standby |= !world.just_replayed().is_empty();
        if moment.number < self.skipped {
            return;
        }
        let standby = world.standby().filter(|_| self.shows_standby);
        let (mut now, mut new, mut pins) = (BTreeMap::new(), Cells::new(), Vec::new());
        for server in [(world.primary(), false)].into_iter().chain(standby.map(|it| (it, true))) {
            for table in server.0.catalog().all_definitions().flat_map(Table::with_toast) {
                self.look_at(server, table, &mut now, &mut new);
            }
            let pin = |(backend, (file, block)): (heapsim_engine::BackendId, PageId)| {
                Some((backend.0, page_name((self.find(server.1, file)?, block))))
            };
            pins.extend(server.0.storage().pins().filter_map(pin));
        }
        let gone = std::mem::replace(&mut self.seen, now).into_values();
        new.extend(gone.flat_map(|it| it.cells.into_keys()).map(|key| (key, None)));

        self.changes += new.len();
        let mut changes =
            self.frames.pop_back_if(|it| it.step.number == moment.number).map_or(Vec::new(), |it| it.changes);
        changes.extend(new);
        self.frames.push_back(Frame { step: self.describe(sim, moment, pins), changes });
        while self.frames.len() > 1
            && (self.changes > MAX_CHANGES || self.frames[0].step.number == self.skipped)
        {
            self.forget_first_frame();
        }
    }
}

pub(super) fn record(outcome: &Outcome) -> film::Run {
    let (recipe, violation) = (&outcome.recipe, outcome.violation());
    let recorder = Recorder {
        recipe: recipe.clone(),
        skipped: outcome.steps().saturating_sub(MAX_STEPS),
        named: violation.map(|it| it.cause.pages.clone()).unwrap_or_default(),
        relations: Vec::new(),
        shows_standby: false,
        seen: BTreeMap::new(),
        base: Cells::new(),
        frames: VecDeque::new(),
        changes: 0,
    };
    let recorder = recipe.show(recorder, violation.is_some());
    let on_both_servers = |(file, block): PageId| {
        [false, true]
            .map(|it| recorder.find(it, file))
            .into_iter()
            .flatten()
            .map(move |number| page_name((number, block)))
    };
    let violation = violation.map(|it| {
        let slots = it
            .cause
            .slots
            .iter()
            .flat_map(|(file, tid)| on_both_servers((*file, tid.block)).map(|page| (page, tid.offset.0)));
        film::Violation {
            title: format!("violation of {}: {}", it.invariant(), it.message()),
            row: it.row().map(String::from),
            report: it.to_string(),
            pages: it.cause.pages.iter().copied().flat_map(on_both_servers).collect(),
            slots: slots.collect(),
        }
    });
    let faults: String =
        recipe.rules.fault_names().into_iter().map(|name| format!(", fault {name}")).collect();
    let first_lane = if recipe.script.is_some() { "psql" } else { "setup" };
    let sessions = recipe.case.spec.sessions.iter().map(|it| it.name.clone());
    let frames =
        recorder.frames.into_iter().map(|it| film::Step { changes: list_cells(it.changes), ..it.step });
    film::Run {
        title: format!(
            "{} at {} under {}{faults}",
            recipe.name,
            outcome.block_size(),
            recipe.rules.model_name()
        ),
        checked: recipe.is_checked,
        blocks: MAX_RELATION_BYTES / outcome.block_size().bytes(),
        lanes: [first_lane.into()].into_iter().chain(sessions).collect(),
        relations: recorder.relations.into_iter().map(|it| it.1).collect(),
        base: list_cells(recorder.base),
        frames: frames.collect(),
        violation,
    }
}
