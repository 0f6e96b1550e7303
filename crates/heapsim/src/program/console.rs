//! Standard output and standard error, and the ways in which a command ends.

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish};

/// How often a line of progress is written when standard error is not a terminal.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

/// What a command found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Holds,
    Fails,
    /// A bound ended a search that was meant to be complete.
    Incomplete,
}

impl Verdict {
    pub(crate) fn fails_if(condition: bool) -> Self {
        if condition { Self::Fails } else { Self::Holds }
    }
}

/// Why a command could not do its job.
#[derive(Debug)]
pub(crate) struct Failure(pub(crate) String);

impl Failure {
    pub(crate) fn nothing_succeeds(file: &str) -> Self {
        Self(format!("{file}: nothing was checked, because nothing that it does succeeds"))
    }
}

impl From<crate::Error> for Failure {
    fn from(error: crate::Error) -> Self {
        Self(error.to_string())
    }
}

pub(crate) type Ending = Result<Verdict, Failure>;

/// Writes to standard output. A reader that has gone away changes neither the work nor the exit status.
pub(crate) fn print(text: impl Display) -> Result<(), Failure> {
    let mut out = std::io::stdout().lock();
    match out.write_all(text.to_string().as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes a line to standard error. If that fails, there is nowhere left to say so.
pub(crate) fn note(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", text.to_string().trim_end_matches('\n'));
}

/// `1 run`, `1,024 runs`.
pub(crate) fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}

/// A line that names the design's own marks that a search never reached, if there are any.
pub(crate) fn untested_design(marks: &[&str]) -> String {
    match marks {
        [] => String::new(),
        _ => {
            format!("the design is not tested where its own marks were never reached: {}\n", marks.join(", "))
        }
    }
}

/// `word` as a shell would need it.
pub(crate) fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "/._-+%".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', "'\\''")) }
}

/// Shows how far a long command has got, on standard error, until it is dropped.
pub(crate) struct Progress {
    spinner: ProgressBar,
    started: Instant,
    logged: Instant,
}

impl Progress {
    pub(crate) fn start() -> Self {
        let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        Self { spinner, started: Instant::now(), logged: Instant::now() }
    }

    /// Prints a line that stays.
    pub(crate) fn announce(&self, news: &str) {
        self.spinner.suspend(|| note(format_args!("{} s: {news}", self.started.elapsed().as_secs())));
    }

    pub(crate) fn show(&mut self, done: String) {
        let line = format!("{} s: {done}", self.started.elapsed().as_secs());
        if std::io::stderr().is_terminal() {
            self.spinner.set_message(line);
        } else if self.logged.elapsed() >= LOG_INTERVAL {
            self.logged = Instant::now();
            note(line);
        }
    }
}

/// A flag that Ctrl-C or SIGTERM sets. The second such signal ends the program at once.
pub(crate) fn stop_on_interrupt() -> Arc<AtomicBool> {
    let stop = Arc::new(AtomicBool::new(false));
    let flag = stop.clone();
    // Without a handler a signal still ends the program, only with no summary.
    let _ = ctrlc::set_handler(move || {
        if flag.swap(true, Ordering::Relaxed) {
            std::process::exit(130);
        }
    });
    stop
}

/// The line of a search's summary that lists its repairs.
pub(crate) fn repaired(bugs: &[&str]) -> String {
    format!("known bugs repaired: {}\n", if bugs.is_empty() { "none".into() } else { bugs.join(", ") })
}

/// What follows "holds" for a design that waives some invariants.
pub(crate) fn except_waived(waived: &[&str]) -> String {
    if waived.is_empty() {
        String::new()
    } else {
        format!(", apart from what the design waives: {}", waived.join(", "))
    }
}
