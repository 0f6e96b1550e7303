//! Plots of how runs grew, as SVG.

use std::fmt::Write;

use heapsim_search::{Moment, Simulation, Spectator};

use super::escape;
use crate::{Measure, Outcome};

/// The most times that a run is measured, beside its end.
const MAX_SAMPLES: u64 = 200;
/// The totals that are plotted, after each relation's pages.
const TOTALS: [&str; 12] = [
    "index_entries_written",
    "hot_updates",
    "partial_updates",
    "cold_updates",
    "normal_pointers",
    "redirect_pointers",
    "stub_pointers",
    "dead_pointers",
    "all_visible_pages",
    "index_only_heap_fetches",
    "round_trips",
    "wal_bytes",
];
// The plot's area, inside a picture of 400 by 200.
const LEFT: u64 = 64;
const WIDTH: u64 = 320;
const BOTTOM: u64 = 166;
const HEIGHT: u64 = 154;
/// page.css has this many kinds of line.
const STYLES: usize = 6;

struct Sampler {
    every: u64,
    last: u64,
    /// The statements that had ended, and the measures then.
    samples: Vec<(u64, Vec<Measure>)>,
}

impl Spectator for Sampler {
    fn see(&mut self, sim: &Simulation, moment: &Moment) {
        if moment.number.is_multiple_of(self.every) || moment.number == self.last {
            self.samples.push((sim.statements(), crate::measures::of(sim.world())));
        }
    }
}

/// What one plot is of.
type Topic<'a> = (&'a str, Option<&'a str>);

impl Sampler {
    fn points(&self, topic: Topic<'_>) -> Vec<(u64, u64)> {
        let value = |all: &[Measure]| {
            all.iter().find(|it| (it.name, it.subject.as_deref()) == topic).map_or(0, |it| it.value)
        };
        self.samples.iter().map(|(statements, all)| (*statements, value(all))).collect()
    }
}

/// The least of 1, 2, 5, 10, 20 and so on of which `count` reach `most`.
fn tick(most: u64, count: u64) -> u64 {
    let mut ticks = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    ticks.find(|tick| *tick >= most.div_ceil(count)).unwrap_or(most)
}

fn short(number: u64) -> String {
    let units = [(1_000_000_000, "G"), (1_000_000, "M"), (1000, "k")].into_iter();
    let mut fitting = units.filter(|(unit, _)| number >= *unit && number.is_multiple_of(*unit));
    fitting.next().map_or(number.to_string(), |(unit, letter)| format!("{}{letter}", number / unit))
}

fn figure(title: &str, lines: &[(String, Vec<(u64, u64)>)]) -> String {
    let most =
        |of: fn(&(u64, u64)) -> u64| lines.iter().flat_map(|it| &it.1).map(of).max().unwrap_or(0).max(1);
    let (across, up) = (most(|it| it.0), tick(most(|it| it.1), 5));
    let top = most(|it| it.1).next_multiple_of(up);
    let (x, y) = (|it: u64| LEFT + it * WIDTH / across, |it: u64| BOTTOM - it * HEIGHT / top);
    let title = escape(title);
    let mut svg = format!(
        "<figure class=\"card\"><figcaption>{title}</figcaption><svg viewBox=\"0 0 400 200\" role=\"img\" aria-label=\"{title}\">"
    );
    for value in (0..=top / up).map(|at| at * up) {
        let _ = write!(
            svg,
            r#"<path class="grid" d="M{LEFT} {0}h{WIDTH}"/><text x="{1}" y="{0}" dy="4" text-anchor="end">{2}</text>"#,
            y(value),
            LEFT - 8,
            short(value)
        );
    }
    for value in (0..=across).step_by(tick(across, 8) as usize) {
        let _ = write!(
            svg,
            r#"<text x="{}" y="{}" text-anchor="middle">{}</text>"#,
            x(value),
            BOTTOM + 15,
            short(value)
        );
    }
    let _ = write!(svg, r#"<text x="{}" y="197" text-anchor="middle">statements</text>"#, LEFT + WIDTH / 2);
    let mut legend = String::new();
    for (at, (name, points)) in lines.iter().enumerate() {
        let path: Vec<_> = points.iter().map(|it| format!("{},{}", x(it.0), y(it.1))).collect();
        let (style, end) = (at % STYLES, points.last().map_or(0, |it| it.1));
        let _ = write!(svg, r#"<polyline class="line line{style}" points="{}"/>"#, path.join(" "));
        let key = format!(r#"<svg viewBox="0 0 24 8"><path class="line line{style}" d="M0 4h24"/></svg>"#);
        let _ = write!(legend, "<li>{key}{} <strong>{end}</strong></li>", escape(name));
    }
    format!("{svg}</svg><ul>{legend}</ul></figure>\n")
}

pub(super) fn plot<'a>(runs: impl IntoIterator<Item = &'a Outcome>) -> String {
    let sample = |run: &'a Outcome| {
        let sampler = Sampler {
            every: run.steps().div_ceil(MAX_SAMPLES).max(1),
            last: run.steps(),
            samples: Vec::new(),
        };
        (run, run.recipe.show(sampler, run.violation().is_some()))
    };
    let runs: Vec<_> = runs.into_iter().map(sample).collect();
    let mut topics: Vec<Topic<'_>> = Vec::new();
    for measure in
        runs.iter().flat_map(|it| &it.1.samples).flat_map(|it| &it.1).filter(|it| it.name == "pages")
    {
        topics.extend(Some((measure.name, measure.subject.as_deref())).filter(|it| !topics.contains(it)));
    }
    let figures = topics.into_iter().chain(TOTALS.map(|name| (name, None))).filter_map(|topic| {
        let lines: Vec<_> = runs
            .iter()
            .map(|(run, sampler)| (run.recipe.rules.model_name(), sampler.points(topic)))
            .collect();
        let name = topic.0.replace('_', " ").replace("wal", "WAL");
        let title = topic.1.iter().fold(name, |name, subject| format!("{name} of {subject}"));
        lines.iter().flat_map(|it| &it.1).any(|it| it.1 > 0).then(|| figure(&title, &lines))
    });
    format!("<div class=\"plots\">\n{}</div>\n", String::from_iter(figures))
}
