//! Why something could not be run at all. A broken invariant is not one of these, but a [`crate::Violation`].

use std::fmt;
use std::path::Path;

use heapsim_search::Halt;
use heapsim_sql::InputError;

/// Bad input, SQL that heapsim does not model, or a file that cannot be read or written.
///
/// It prints as `FILE:LINE:COLUMN: MESSAGE`, with as much of the position as is known.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    file: Option<String>,
    line: Option<u32>,
    column: Option<u32>,
    message: String,
    /// The other features that the file lacks, each of which prints on a line of its own.
    others: Vec<Error>,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { file: None, line: None, column: None, message: message.into(), others: Vec::new() }
    }

    pub(crate) fn at(file: &str, line: Option<u32>, message: impl Into<String>) -> Self {
        Self { file: Some(file.into()), line, ..Self::new(message) }
    }

    pub(crate) fn input(file: &str, error: &InputError) -> Self {
        let others = error.others.iter().map(|it| Self::input(file, it)).collect();
        Self { column: Some(error.column), others, ..Self::at(file, Some(error.line), error.description()) }
    }

    pub(crate) fn with_others_of(self, listing: Option<Self>) -> Self {
        Self { others: listing.map(|it| it.others).unwrap_or_default(), ..self }
    }

    /// Why a run of `file` could not go on.
    pub(crate) fn halted(file: &str, halt: Halt) -> Self {
        match halt {
            Halt::Refused { line, feature } => Self::at(file, line, format!("not supported: {feature}")),
            Halt::Abandoned { line, reason } => Self::at(file, line, reason),
            Halt::Violated(_) => unreachable!("a violation is a result"),
        }
    }

    #[cfg(feature = "server")]
    pub(crate) fn in_file(self, file: &str) -> Self {
        Self { file: self.file.map(|_| file.into()), ..self }
    }

    pub(crate) fn io(verb: &str, path: &Path, error: &std::io::Error) -> Self {
        Self::new(format!("cannot {verb} {}: {error}", path.display()))
    }

    /// The line at fault, from 1.
    pub fn line(&self) -> Option<u32> {
        self.line
    }

    /// What is wrong, without the position.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(f, "{file}:")?;
            [self.line, self.column].iter().flatten().try_for_each(|number| write!(f, "{number}:"))?;
            f.write_str(" ")?;
        }
        f.write_str(&self.message)?;
        self.others.iter().try_for_each(|other| write!(f, "\n{other}"))
    }
}

/// The same as `Display`, since this is what a test that returns the error shows.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
