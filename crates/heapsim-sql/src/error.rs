//! Why a file cannot be run.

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

/// A file that is refused before any of it runs. It prints as `3:7: not supported: joins`.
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
}

impl InputError {
    /// The error without its position.
    pub fn description(&self) -> String {
        format!("{}{}", self.kind.prefix(), self.message)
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
        }
    }
}
