//! What psql or isolationtester would have printed, and which query each part came from.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use heapsim_scenario::{Origin, Query, Reply, ResultSet, Spec, StepId};
use heapsim_search::Entry;
use heapsim_sql::{isolationtester, psql};
use rustc_hash::FxHashMap;

/// Where psql or isolationtester sends some text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stream {
    /// Standard output.
    Output,
    /// Standard error.
    Messages,
}

/// The query that some text answers.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cause {
    /// From 1; 0 in a script.
    pub(crate) permutation: u64,
    /// `None` for what no single query caused.
    pub(crate) origin: Option<Arc<Origin>>,
}

/// A stretch of the text, which runs up to the next.
#[derive(Clone, Debug)]
struct Piece {
    start: usize,
    stream: Stream,
    cause: Cause,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Transcript {
    text: String,
    pieces: Vec<Piece>,
}

impl Transcript {
    fn begin(&mut self, stream: Stream, cause: Cause) -> &mut String {
        self.pieces.push(Piece { start: self.text.len(), stream, cause });
        &mut self.text
    }

    pub(crate) fn pieces(&self) -> impl Iterator<Item = (Stream, &Cause, &str)> {
        let ends = self.pieces.iter().skip(1).map(|next| next.start).chain([self.text.len()]);
        self.pieces
            .iter()
            .zip(ends)
            .map(|(piece, end)| (piece.stream, &piece.cause, &self.text[piece.start..end]))
    }

    pub(crate) fn print_echo(&mut self, text: &str) {
        self.begin(Stream::Output, Cause::default()).extend([text, "\n"]);
    }

    pub(crate) fn print_query(&mut self, file: &str, query: &Query, replies: &[Reply], expanded: bool) {
        for reply in replies {
            let cause = Cause { permutation: 0, origin: query.origin.clone() };
            match reply {
                Reply::Rows(rows) => psql::write_rows(self.begin(Stream::Output, cause), rows, expanded),
                _ => psql::write_message(self.begin(Stream::Messages, cause), file, query, reply),
            }
        }
    }
}

/// Prints what the tester reports, in isolationtester's words.
pub(crate) struct SpecPrinter<'a> {
    spec: &'a Spec,
    transcript: &'a mut Transcript,
    cause: Cause,
    /// Where the first short results were printed. Permutations mostly repeat a few.
    printed: FxHashMap<ResultSet, Range<usize>>,
}

impl<'a> SpecPrinter<'a> {
    pub(crate) fn start(spec: &'a Spec, transcript: &'a mut Transcript) -> Self {
        let out = transcript.begin(Stream::Output, Cause::default());
        let _ = writeln!(out, "Parsed test spec with {} sessions", spec.sessions.len());
        Self { spec, transcript, cause: Cause::default(), printed: FxHashMap::default() }
    }

    fn print_step(&mut self, id: StepId, with_sql: bool, suffix: &str) {
        let step = self.spec.step(id);
        self.cause.origin.clone_from(&step.query.origin);
        let sql = step.query.origin.as_ref().filter(|_| with_sql).map_or("", |origin| &origin.text);
        self.transcript
            .begin(Stream::Output, self.cause.clone())
            .extend(["step ", &step.name, ": ", sql, suffix, "\n"]);
    }

    fn print_reply(&mut self, session: Option<usize>, reply: &Reply) {
        let out = self.transcript.begin(Stream::Output, self.cause.clone());
        let name = session.map_or("control connection", |session| &self.spec.sessions[session].name);
        match reply {
            Reply::Rows(rows) if let Some(text) = self.printed.get(rows) => {
                out.extend_from_within(text.clone())
            }
            Reply::Rows(rows) => {
                let start = out.len();
                isolationtester::write_rows(out, rows);
                if out.len() - start < 1000 && self.printed.len() < 1000 {
                    self.printed.insert(rows.clone(), start..out.len());
                }
            }
            Reply::Notice(text) => out.extend([name, ": NOTICE:  ", text, "\n"]),
            Reply::Warning(text) => out.extend([name, ": WARNING:  ", text, "\n"]),
            Reply::Error(error) => out.extend(["ERROR:  ", &error.message, "\n"]),
        }
    }
}

impl heapsim_search::Transcript for SpecPrinter<'_> {
    fn record(&mut self, entry: Entry<'_>) {
        match entry {
            Entry::Permutation(steps) => {
                self.cause = Cause { permutation: self.cause.permutation + 1, origin: None };
                let out = self.transcript.begin(Stream::Output, self.cause.clone());
                out.push_str("\nstarting permutation:");
                out.extend(steps.iter().flat_map(|id| [" ", &self.spec.step(*id).name]).chain(["\n"]));
            }
            Entry::Block(query) => self.cause.origin.clone_from(&query.origin),
            Entry::Ran(step) => self.print_step(step, true, ""),
            Entry::Waiting(step) => self.print_step(step, true, " <waiting ...>"),
            Entry::Paused(step, point) => self.print_step(step, true, &format!(" <paused at {point} ...>")),
            Entry::Completed(step) => self.print_step(step, false, "<... completed>"),
            Entry::Cancelled(step, seconds) => {
                let (out, name) =
                    (self.transcript.begin(Stream::Output, self.cause.clone()), &self.spec.step(step).name);
                let _ = writeln!(out, "isolationtester: canceling step {name} after {seconds} seconds");
            }
            Entry::Reply(session, reply) => self.print_reply(session, reply),
            Entry::TeardownFailed(session, error) => {
                let whose = session
                    .map_or(String::new(), |at| format!(" of session {}", self.spec.sessions[at].name));
                let out = self.transcript.begin(Stream::Messages, self.cause.clone());
                out.extend(["teardown", &whose, " failed: "]);
                psql::write_message(out, "", &Query::default(), error);
            }
        }
    }
}
