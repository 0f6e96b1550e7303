//! The ways in which a statement can fail.

use std::fmt;

/// Whose doing a failure is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ErrorKind {
    /// PostgreSQL raises this error too, in ordinary use.
    Ordinary,
    /// PostgreSQL's `raw_parser` raises this error, so it comes before any look at the transaction's state.
    Syntax,
    /// PostgreSQL raises this error only when its data or its own logic is broken.
    Internal,
    /// The statement needs something that heapsim does not model. The message names the feature.
    Unsupported,
}

/// The SQLSTATEs of the failures that one transaction can cause in another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SqlState {
    /// `40001`
    SerializationFailure,
    /// `40P01`
    DeadlockDetected,
    /// `55P03`
    LockNotAvailable,
}

/// The token that psql's caret points at.
///
/// Statements hold no offsets, so that a generated one equals a parsed one. An error therefore gives the token's
/// spelling and its part in the statement, and whoever has the query's text looks for it there.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Position {
    /// The token at which the parser rejected the statement. Parsing the text again gives its offset.
    Rejection,
    /// The name of a table or an index, which may be inside a `regclass` literal.
    Relation(String),
    /// A column's name, or the start of its qualified name.
    Column {
        /// The qualifier, if the reference is known to have one.
        table: Option<String>,
        /// The column.
        name: String,
    },
    /// The second mention of a column.
    RepeatedColumn(String),
    /// The name before a dot.
    Qualifier(String),
    /// The name in a call.
    Function(String),
    /// An operator.
    Operator(String),
    /// A string literal with this content.
    String(String),
    /// A key word, a number or a symbol that is not an operator.
    Token(String),
}

impl Position {
    /// A column's name, with or without a qualifier.
    pub fn column(name: &str) -> Self {
        Self::Column { table: None, name: name.to_owned() }
    }

    /// A column reference as it was written.
    pub(crate) fn reference(table: Option<&str>, name: &str) -> Self {
        Self::Column { table: table.map(str::to_owned), name: name.to_owned() }
    }
}

/// The fields of an [`SqlError`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ErrorFields {
    /// Whose doing it is.
    pub kind: ErrorKind,
    /// Its SQLSTATE, if it is one of those that are told apart.
    pub state: Option<SqlState>,
    /// The name of its condition, if `RAISE` gave it one.
    pub condition: Option<String>,
    /// The primary message, in PostgreSQL's words.
    pub message: String,
    /// The `DETAIL` line.
    pub detail: Option<String>,
    /// The `HINT` line.
    pub hint: Option<String>,
    /// The `CONTEXT` line.
    pub context: Option<String>,
    /// Where in the statement it arose.
    pub position: Option<Position>,
}

/// A failed statement. It is boxed so that results stay small on the paths that succeed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SqlError(Box<ErrorFields>);

impl SqlError {
    #[cold]
    fn of_kind(kind: ErrorKind, message: String) -> Self {
        let (state, condition, detail, hint, context, position) = Default::default();
        Self(Box::new(ErrorFields { kind, state, condition, message, detail, hint, context, position }))
    }

    /// An error that PostgreSQL raises in ordinary use.
    pub fn new(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Ordinary, message.into())
    }

    /// An error from PostgreSQL's lexer or grammar.
    pub fn syntax(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Syntax, message.into())
    }

    /// An error that only corruption can cause.
    pub fn internal(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Internal, message.into())
    }

    /// A refusal to model `feature`.
    pub fn unsupported(feature: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Unsupported, feature.into())
    }

    /// Gives it its SQLSTATE.
    #[must_use]
    pub fn with_state(mut self, state: SqlState) -> Self {
        self.0.state = Some(state);
        self
    }

    /// Gives it the name of its condition, such as `raise_exception`.
    #[must_use]
    pub fn with_condition(mut self, name: impl Into<String>) -> Self {
        self.0.condition = Some(name.into());
        self
    }

    /// Adds a line to its `CONTEXT`, for a caller of the code that failed. Its position is not in that caller's text.
    #[must_use]
    pub fn called_from(mut self, caller: &str) -> Self {
        self.0.context =
            Some(self.0.context.take().map_or(caller.into(), |inner| format!("{inner}\n{caller}")));
        self.without_position()
    }

    /// Adds the `DETAIL` line.
    #[must_use]
    pub fn with_detail(mut self, detail: impl Into<String>) -> Self {
        self.0.detail = Some(detail.into());
        self
    }

    /// Adds the `HINT` line.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Adds the `CONTEXT` line.
    #[must_use]
    pub fn with_context(mut self, context: impl Into<String>) -> Self {
        self.0.context = Some(context.into());
        self
    }

    /// Drops the position, as PostgreSQL has none for the names in a utility statement.
    #[must_use]
    pub fn without_position(mut self) -> Self {
        self.0.position = None;
        self
    }

    /// Names the token at fault.
    #[must_use]
    pub fn at(mut self, position: Position) -> Self {
        self.0.position = Some(position);
        self
    }
}

impl std::ops::Deref for SqlError {
    type Target = ErrorFields;

    fn deref(&self) -> &ErrorFields {
        &self.0
    }
}

impl fmt::Display for SqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for SqlError {}

/// The result of anything that SQL can make fail.
pub type SqlResult<T> = Result<T, SqlError>;
