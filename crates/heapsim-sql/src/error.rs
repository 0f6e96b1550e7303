//! Why a file cannot be run.

/// A reader gives up after so many refusals.
pub(crate) const MAX_LACKS: usize = 1000;

/// Whether the fault lies with the file or with heapsim's reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InputErrorKind {
    /// The file needs something that heapsim does not model. The message is the feature's name.
    Unsupported,
    /// The file is not a script or a spec as it stands. The message says why.
    Malformed,
}

impl InputErrorKind {
    fn prefix(self) -> &'static str {
        match self {
            Self::Unsupported => "not supported: ",
            Self::Malformed => "",
        }
    }
}

/// A file that is refused before any of it runs. It prints as `3:7: not supported: MERGE`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{line}:{column}: {}", self.description())]
pub struct InputError {
    /// The line, from 1.
    pub line: u32,
    /// The character within the line, from 1.
    pub column: u32,
    /// Whose fault it is.
    pub kind: InputErrorKind,
    /// The feature's name, or what is wrong.
    pub message: String,
    /// What else the file lacks, each feature once.
    pub others: Vec<InputError>,
}

impl InputError {
    /// The error without its position.
    pub fn description(&self) -> String {
        format!("{}{}", self.kind.prefix(), self.message)
    }

    /// The first of `errors`, with the rest as its others.
    pub fn first_of(errors: Vec<Self>) -> Option<Self> {
        let mut seen = std::collections::BTreeSet::new();
        let mut distinct = errors.into_iter().filter(|it| seen.insert(it.message.clone()));
        Some(Self { others: Vec::new(), ..distinct.next()? })
            .map(|first| Self { others: distinct.collect(), ..first })
    }

    /// An error at the position that follows the text `before`.
    pub(crate) fn after(before: &str, kind: InputErrorKind, message: impl Into<String>) -> Self {
        let last_line = before.rsplit('\n').next().unwrap_or_default();
        let count = |n: usize| u32::try_from(n + 1).unwrap_or(u32::MAX);
        Self {
            line: count(before.matches('\n').count()),
            column: count(last_line.chars().count()),
            kind,
            message: message.into(),
            others: Vec::new(),
        }
    }
}
