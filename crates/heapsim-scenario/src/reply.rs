//! What a server sends back.

use crate::{Name, SqlError, Type, Value};

/// A column of a result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ResultColumn {
    /// Its heading.
    pub name: Name,
    /// Its type, which decides how values are printed and aligned.
    pub ty: Type,
}

/// The rows that a statement returned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ResultSet {
    /// Its columns.
    pub columns: std::sync::Arc<[ResultColumn]>,
    /// Its rows.
    pub rows: Vec<Vec<Value>>,
}

/// One message from the server. A statement that succeeds without rows or notices sends none.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    /// Rows.
    Rows(ResultSet),
    /// `INFO:  ...`
    Info(String),
    /// `NOTICE:  ...`
    Notice(String),
    /// `WARNING:  ...`
    Warning(String),
    /// The failure that ended the query.
    Error(SqlError),
}
