//! What an expression can name beside its own relations: variables, outer columns, `WITH` queries and users' functions.
//!
//! A query that runs inside another is bound afresh each time, with the values that it takes from outside as constants.

use std::sync::Arc;

use crate::{Name, ResultColumn, ResultSet, Routine, Scalar, Scope, Select, SqlResult, SubLink, Type, Value};

/// Whether `name` is one like `$1`.
pub fn is_parameter(name: &str) -> bool {
    name.strip_prefix('$').is_some_and(|digits| digits.parse::<u32>().is_ok())
}

/// Which is meant by a name that both a column and a variable have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precedence {
    /// The column.
    Column,
    /// The variable.
    Variable,
    /// Neither: it is an error.
    Neither,
}

/// A value from outside a query.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Variable {
    /// The relation or record that it is part of.
    pub table: Option<Name>,
    /// Whether it can be named without that. A record's field cannot.
    pub is_exposed: bool,
    /// Its name.
    pub name: Name,
    /// Its type.
    pub ty: Type,
    /// Its value.
    pub value: Value,
    /// How it stands to a column of the same name.
    pub precedence: Precedence,
}

impl Variable {
    /// One that any column hides.
    pub fn new(name: impl Into<Name>, ty: Type, value: Value) -> Self {
        Self { table: None, is_exposed: true, name: name.into(), ty, value, precedence: Precedence::Column }
    }

    /// `$1`, `$2` and so on.
    pub fn parameters(values: impl IntoIterator<Item = (Type, Value)>) -> impl Iterator<Item = Self> {
        values.into_iter().zip(1..).map(|((ty, value), number)| Self::new(format!("${number}"), ty, value))
    }
}

/// The values and `WITH` queries that a query can name. In each list the innermost come last.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The values.
    pub variables: Vec<Variable>,
    /// The queries, which have been run.
    pub tables: Vec<(Name, Arc<ResultSet>)>,
}

impl Frame {
    /// The position of the variable that a reference means.
    pub fn position(&self, table: Option<&str>, name: &str) -> Option<usize> {
        let is_it =
            |it: &Variable| it.name == name && table.map_or(it.is_exposed, |_| it.table.as_deref() == table);
        self.variables.iter().rposition(is_it)
    }

    /// The rows of the `WITH` query with this name.
    pub fn table(&self, name: &str) -> Option<&Arc<ResultSet>> {
        self.tables.iter().rfind(|it| it.0 == name).map(|it| &it.1)
    }
}

/// A query, as a function of the outer columns that it uses.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subquery {
    /// The query.
    pub query: Arc<Select>,
    /// What it can name. The last variables are those columns, and have no value yet.
    pub frame: Frame,
    /// The columns of its result.
    pub columns: Arc<[ResultColumn]>,
}

impl Subquery {
    /// Its frame for these values of the outer columns.
    pub fn frame_for(&self, args: &[Value]) -> Frame {
        let mut frame = self.frame.clone();
        let first = frame.variables.len() - args.len();
        frame.variables[first..]
            .iter_mut()
            .zip(args)
            .for_each(|(variable, arg)| variable.value = arg.clone());
        frame
    }
}

/// What a [`Scalar::Nested`] runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Nested {
    /// A user's function.
    Routine(Arc<Routine>),
    /// A subquery.
    Subquery(SubLink, Subquery),
}

/// Looks up, for the binder, what is not in its [`Scope`].
pub trait Outside {
    /// The variable that a reference means. It `is_used` unless a column hides it.
    fn variable(&self, table: Option<&str>, name: &str, is_used: bool) -> Option<&Variable>;

    /// The names of the fields of a record, if there is one of this name.
    fn fields(&self, _record: &str) -> Vec<&str> {
        Vec::new()
    }

    /// The users' routines with this name.
    fn routines(&self, name: &str) -> Vec<Arc<Routine>>;

    /// Binds a query inside an expression of `scope`, and gives the columns that it uses.
    ///
    /// # Errors
    /// The query's own.
    fn subquery(&self, query: Arc<Select>, scope: Scope<'_>) -> SqlResult<(Subquery, Vec<Scalar>)>;
}
