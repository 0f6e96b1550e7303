//! Recording what each step of a run changed. film.js has the types of the result.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use heapsim_engine::{FileId, PageId, Progress, ServerView, Table};
use heapsim_page::{BlockNumber, Page, VmBits};
use heapsim_scenario::{Reply, ResultSet};
use heapsim_search::{Moment, Simulation, Spectator};
use serde_json::{Value, json};

use super::cells::{self, Cells, Place};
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

/// A step, and the cells that it changed. `null` removes one.
struct Frame {
    number: u64,
    about: Value,
    changes: Vec<((Place, String), Value)>,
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
    /// By number: whether it is the standby's, its file, and what the viewer is told of it.
    relations: Vec<(bool, FileId, Value)>,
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
        Reply::Notice(text) => format!("NOTICE:  {text}\n"),
        Reply::Warning(text) => format!("WARNING:  {text}\n"),
        Reply::Error(error) => format!("ERROR:  {error}\n"),
    }
}

fn page_name((relation, block): Place) -> String {
    format!("{relation}/{block}")
}

fn list_cells(cells: impl IntoIterator<Item = ((Place, String), Value)>) -> Value {
    cells.into_iter().map(|((place, name), value)| json!([page_name(place), name, value])).collect()
}

impl Recorder {
    fn find(&self, is_standby: bool, file: FileId) -> Option<usize> {
        self.relations.iter().rposition(|it| (it.0, it.1) == (is_standby, file))
    }

    fn number(&mut self, is_standby: bool, shape: Shape<'_>) -> usize {
        self.find(is_standby, shape.file()).unwrap_or_else(|| {
            let about = json!({ "name": shape.name(), "heap": matches!(shape, Shape::Heap(_)), "standby": is_standby });
            self.relations.push((is_standby, shape.file(), about));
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
                    Shape::Heap(_) => cells::of_heap(Schema::Table(table), place, pages, map),
                    Shape::Index(index) => {
                        cells::of_index(index, (place, is_drawn), pages, heap, |it| draws(table.file, it))
                    }
                };
                let mut cells = self.seen.remove(&place).map(|it| it.cells).unwrap_or_default();
                for (key, value) in fresh {
                    let old = if value.is_null() {
                        cells.remove(&key)
                    } else {
                        cells.insert(key.clone(), value.clone())
                    };
                    new.extend((old.unwrap_or_default() != value).then_some((key, value)));
                }
                now.insert(place, Seen { page: page.clone(), map, cells });
            }
        }
    }

    fn describe(&self, sim: &Simulation, moment: &Moment, pins: Vec<Value>) -> Value {
        let origin = moment.query.origin.as_deref();
        let replies =
            sim.world().replies(moment.backend).iter().filter(|_| moment.progress == Progress::Finished);
        json!({
            "number": moment.number,
            "lane": moment.backend.0,
            "name": moment.step.map(|step| &self.recipe.case.spec.step(step).name),
            "line": origin.and_then(|it| it.lines.first()),
            "sql": shorten(origin.map_or("", |it| it.text.trim())),
            "status": match moment.progress {
                Progress::Finished => String::new(),
                Progress::Paused(point) => format!("paused at {point}"),
                Progress::Blocked => "waiting".into(),
            },
            "output": shorten(&replies.map(|(_, reply)| show_reply(reply)).collect::<String>()),
            "pins": pins,
        })
    }

    fn forget_first_frame(&mut self) {
        for (key, value) in self.frames.pop_front().into_iter().flat_map(|it| it.changes) {
            self.changes -= 1;
            _ = if value.is_null() { self.base.remove(&key) } else { self.base.insert(key, value) };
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
                Some(json!([backend.0, page_name((self.find(server.1, file)?, block))]))
            };
            pins.extend(server.0.storage().pins().filter_map(pin));
        }
        let gone = std::mem::replace(&mut self.seen, now).into_values();
        new.extend(gone.flat_map(|it| it.cells.into_keys()).map(|key| (key, Value::Null)));

        self.changes += new.len();
        let mut changes =
            self.frames.pop_back_if(|it| it.number == moment.number).map_or(Vec::new(), |it| it.changes);
        changes.extend(new);
        self.frames.push_back(Frame {
            number: moment.number,
            about: self.describe(sim, moment, pins),
            changes,
        });
        while self.frames.len() > 1 && (self.changes > MAX_CHANGES || self.frames[0].number == self.skipped) {
            self.forget_first_frame();
        }
    }
}

pub(super) fn record(outcome: &Outcome) -> Value {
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
        let slots = it.cause.slots.iter().flat_map(|(file, tid)| {
            on_both_servers((*file, tid.block)).map(|page| json!([page, tid.offset.0]))
        });
        json!({
            "title": format!("violation of {}: {}", it.invariant(), it.message()),
            "row": it.row(),
            "report": it.to_string(),
            "pages": Value::from_iter(it.cause.pages.iter().copied().flat_map(on_both_servers)),
            "slots": Value::from_iter(slots),
        })
    });
    let faults = recipe.rules.fault_names().into_iter().map(|name| format!(", fault {name}"));
    let first_lane = if recipe.script.is_some() { "psql" } else { "setup" };
    let frames = recorder.frames.into_iter().map(|Frame { mut about, changes, .. }| {
        about["changes"] = list_cells(changes);
        about
    });
    json!({
        "title": format!("{} at {} under {}{}", recipe.name, outcome.block_size(), recipe.rules.model_name(), String::from_iter(faults)),
        "checked": recipe.is_checked,
        "blocks": MAX_RELATION_BYTES / outcome.block_size().bytes(),
        "lanes": Value::from_iter([first_lane].into_iter().chain(recipe.case.spec.sessions.iter().map(|it| it.name.as_str()))),
        "relations": Value::from_iter(recorder.relations.into_iter().map(|it| it.2)),
        "base": list_cells(recorder.base),
        "frames": Value::from_iter(frames),
        "violation": violation,
    })
}
