//! Users' functions and procedures, in SQL and in PL/pgSQL.

use std::hash::{Hash, Hasher};

use crate::{Expr, Name, Precedence, ResultColumn, Select, SqlResult, Statement, Type};

/// `provolatile`
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "each variant is the category of that name")]
pub enum Volatility {
    Immutable,
    Stable,
    #[default]
    Volatile,
}

/// An input of a [`Routine`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RoutineInput {
    /// Its name, if it has one beside its number.
    pub name: Option<Name>,
    /// Its type.
    pub ty: Type,
    /// `DEFAULT`
    pub default: Option<Expr>,
}

/// What a [`Routine`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RoutineKind {
    /// A function that returns one value or row.
    Function,
    /// `RETURNS SETOF` or `RETURNS TABLE`
    SetFunction,
    /// `RETURNS trigger`
    Trigger,
    /// A procedure, or the code of a `DO`.
    Procedure,
}

/// The code of a [`Routine`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RoutineBody {
    /// The last statement gives the result.
    Sql(Vec<Statement>),
    /// With the setting of `#variable_conflict`.
    PlPgSql(Block, Precedence),
}

/// A function or a procedure.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Routine {
    /// Its name.
    pub name: Name,
    /// What it is for.
    pub kind: RoutineKind,
    /// Its inputs.
    pub inputs: Vec<RoutineInput>,
    /// Its `OUT` parameters, or the columns of `RETURNS TABLE`.
    pub outputs: Vec<ResultColumn>,
    /// What it returns, which is a record if it has several outputs.
    pub ty: Type,
    /// Its volatility.
    pub volatility: Volatility,
    /// `STRICT`
    pub is_strict: bool,
    /// Its code.
    pub body: RoutineBody,
}

impl Routine {
    /// The types of its inputs.
    pub fn input_types(&self) -> Vec<Type> {
        self.inputs.iter().map(|it| it.ty).collect()
    }

    /// Its name with those types, as messages show it.
    pub fn signature(&self) -> String {
        let types = self.inputs.iter().map(|it| it.ty.sql_name());
        format!("{}({})", self.name, crate::print::joined(types, ","))
    }
}

/// One variable of a `DECLARE` section.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Declaration {
    /// Its name.
    pub name: Name,
    /// Its type. A `record` gets its fields when it is assigned.
    pub ty: Type,
    /// Its first value.
    pub initial: Option<Expr>,
}

/// `WHEN conditions THEN body`
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Handler {
    /// Their SQLSTATEs; empty for `OTHERS`.
    pub sqlstates: Vec<String>,
    /// What it does.
    pub body: Vec<PlStatement>,
}

/// `DECLARE .. BEGIN .. EXCEPTION .. END`
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Block {
    /// Its variables.
    pub declarations: Vec<Declaration>,
    /// What it does.
    pub body: Vec<PlStatement>,
    /// With any, the body runs in a subtransaction.
    pub handlers: Vec<Handler>,
}

/// A variable, or a field of a record.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// The record.
    pub record: Option<Name>,
    /// The variable or field.
    pub name: Name,
}

/// The reader for the text of an `EXECUTE`. Whoever read the routine leaves it here, so that nobody else needs a parser.
#[derive(Clone, Copy, Debug)]
pub struct SqlReader(pub fn(&str) -> SqlResult<Vec<Statement>>);

impl PartialEq for SqlReader {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for SqlReader {}

impl Hash for SqlReader {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// SQL that PL/pgSQL runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Embedded {
    /// A statement as it stands, with its text.
    Static(Box<Statement>, String),
    /// `EXECUTE text USING values`
    Dynamic(Expr, Vec<Expr>, SqlReader),
}

/// What a loop goes through.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the fields are named in each variant's syntax")]
pub enum Iteration {
    /// `WHILE condition`, or without one for ever.
    While(Option<Expr>),
    /// `FOR variable IN [REVERSE] from .. to [BY by]`
    Integers { variable: Name, reverse: bool, from: Expr, to: Expr, by: Option<Expr> },
    /// `FOR targets IN query`
    Rows(Vec<Target>, Embedded),
    /// `FOREACH target IN ARRAY array`
    Elements(Target, Expr),
}

/// The level of a `RAISE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant is the level of that name")]
pub enum RaiseLevel {
    /// `DEBUG` or `LOG`, which no client sees here.
    Log,
    Info,
    Notice,
    Warning,
    Exception,
}

/// `RAISE level format, args USING options`
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the fields are named in its syntax")]
pub struct Raise {
    pub level: RaiseLevel,
    /// The pieces of the format, between which the arguments go. Empty if there is none.
    pub format: Vec<String>,
    pub args: Vec<Expr>,
    /// A condition's name or SQLSTATE.
    pub condition: Option<String>,
    /// Of `message`, `detail`, `hint` and `errcode`.
    pub options: Vec<(Name, Expr)>,
}

/// What a [`PlStatement`] does.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant is the statement of that name")]
pub enum PlAction {
    Block(Option<Name>, Block),
    Assign(Target, Expr),
    /// `IF` or `CASE`, with its `ELSE` last.
    If(Vec<(Expr, Vec<PlStatement>)>, Vec<PlStatement>),
    Loop {
        label: Option<Name>,
        iteration: Iteration,
        body: Vec<PlStatement>,
    },
    /// `EXIT`, or `CONTINUE`.
    Exit {
        continues: bool,
        label: Option<Name>,
        when: Option<Expr>,
    },
    Return(Option<Expr>),
    ReturnNext(Option<Expr>),
    ReturnQuery(Embedded),
    Raise(Raise),
    /// `RAISE` alone, in a handler.
    Reraise,
    Assert(Expr, Option<Expr>),
    Perform(Box<Select>, String),
    Sql {
        sql: Embedded,
        into: Vec<Target>,
        is_strict: bool,
    },
    /// `GET DIAGNOSTICS target = ROW_COUNT`
    RowCount(Target),
    Nothing,
}

/// One statement of PL/pgSQL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PlStatement {
    /// Its line in the routine's body, from 1.
    pub line: u32,
    /// What it does.
    pub action: PlAction,
}

impl crate::TriggerFunction {
    /// The same function in the general form.
    pub fn as_routine(&self) -> Routine {
        let assign = |it: &crate::Assignment| {
            PlAction::Assign(Target { record: Some("new".into()), name: it.column.clone() }, it.value.clone())
        };
        let actions =
            self.assignments.iter().map(assign).chain([PlAction::Return(Some(Expr::column("new")))]);
        let body = actions.map(|action| PlStatement { line: 1, action }).collect();
        Routine {
            name: self.name.clone(),
            kind: RoutineKind::Trigger,
            inputs: Vec::new(),
            outputs: Vec::new(),
            ty: Type::Record,
            volatility: Volatility::Volatile,
            is_strict: false,
            body: RoutineBody::PlPgSql(Block { body, ..Block::default() }, Precedence::Neither),
        }
    }
}
