//! The ways in which a run on a server ends early.

use std::fmt;

use heapsim_check::Invariant;
use postgres::error::{DbError, Severity};

use crate::Error;

/// The warnings that a sound server gives under the default SQLSTATE, by their first words.
const SOUND_WARNINGS: [&str; 5] =
    ["skipping ", "cutoff for ", "oldest ", "bypassing ", "disabling parallel "];

/// What noticed a problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Witness {
    Oracle,
    /// A query whose answer changed during a race.
    Race,
    Pages,
    /// amcheck or pg_visibility.
    Extension,
    /// An internal error or a warning.
    Report,
    Crash,
    Hang,
}

impl Witness {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Oracle => "oracle",
            Self::Race => "race",
            Self::Pages => "pages",
            Self::Extension => "extension",
            Self::Report => "report",
            Self::Crash => "crash",
            Self::Hang => "hang",
        }
    }
}

/// Something that a server must not do.
#[derive(Clone, Debug)]
pub(super) struct Problem {
    pub(super) invariant: Invariant,
    pub(super) witness: Witness,
    pub(super) message: String,
    /// The statement that showed it, as the scenario or the audit has it.
    pub(super) statement: Option<String>,
    /// The lines that the servers logged about it.
    pub(super) log: Vec<String>,
}

impl Problem {
    pub(super) fn is_like(&self, other: &Self) -> bool {
        (self.invariant, self.witness) == (other.invariant, other.witness)
    }

    /// Whether the two differ in nothing but numbers.
    pub(super) fn repeats(&self, other: &Self) -> bool {
        let words = |it: &Self| it.message.replace(|c: char| c.is_ascii_digit(), "");
        self.is_like(other) && words(self) == words(other)
    }

    /// Whether the cluster may be unfit for another run.
    pub(super) fn is_fatal(&self) -> bool {
        matches!(self.witness, Witness::Crash | Witness::Hang)
    }
}

/// Why a run did not come to its end.
#[derive(Clone, Debug)]
pub(super) enum Halt {
    Found(Box<Problem>),
    /// What clients saw no longer says what the server owes them, for this reason.
    Unjudged(&'static str),
}

pub(super) type Judged<T = ()> = Result<T, Halt>;

impl Halt {
    pub(super) fn found(invariant: Invariant, witness: Witness, message: impl fmt::Display) -> Self {
        let (message, statement, log) = (message.to_string(), None, Vec::new());
        Self::Found(Box::new(Problem { invariant, witness, message, statement, log }))
    }

    pub(super) fn hang() -> Self {
        Self::found(
            Invariant::Progress,
            Witness::Hang,
            "a statement neither ends nor waits for a session that could end it",
        )
    }

    /// A problem if the server sent this as an error or a warning.
    pub(super) fn of_report(report: &DbError) -> Option<Self> {
        let (code, message) = (report.code().code(), report.message());
        let what = match report.parsed_severity()? {
            Severity::Panic | Severity::Fatal => {
                return Some(Self::found(Invariant::Progress, Witness::Crash, message));
            }
            Severity::Error if code.starts_with("XX") => "a statement failed with an internal error",
            Severity::Warning if code.starts_with("XX") => "the server warned",
            Severity::Warning
                if code == "01000" && !SOUND_WARNINGS.iter().any(|it| message.starts_with(it)) =>
            {
                "the server warned"
            }
            _ => return None,
        };
        Some(Self::found(Invariant::Progress, Witness::Report, format_args!("{what}: {message}")))
    }

    pub(super) fn in_statement(mut self, statement: &impl fmt::Display) -> Self {
        if let Self::Found(problem) = &mut self {
            problem.statement.get_or_insert_with(|| statement.to_string());
        }
        self
    }
}

/// heapsim's own queries do not fail on a server that is running.
impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::found(Invariant::Progress, Witness::Crash, error)
    }
}

impl From<postgres::Error> for Halt {
    fn from(error: postgres::Error) -> Self {
        error
            .as_db_error()
            .and_then(Self::of_report)
            .unwrap_or_else(|| crate::real::failed("reach the server")(error).into())
    }
}
