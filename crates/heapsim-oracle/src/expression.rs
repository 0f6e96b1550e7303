//! Evaluating as much of an expression as a client can.
//!
//! The clock, xids and stored sizes are the server's to choose, and an expression that fails on a row need never
//! have been tried on it. What depends on those is unknown, and the oracle accepts any outcome of it.

use heapsim_scenario::{Assignment, Expr, NoEnvironment, Scalar, Scope, SystemFunction, Type, Value};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::schema::KeyColumn;
use crate::{Table, UniqueIndex};

/// Whether `scalar` depends on nothing but the first `width` values of a row.
pub(crate) fn is_known(scalar: &Scalar, width: usize) -> bool {
    scalar.is_pure() && !scalar.any(&|it| matches!(it, Scalar::Column(at, _) if *at >= width))
}

/// A WHERE clause.
#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct Condition {
    known: Vec<Scalar>,
    /// Whether it has other conjuncts too.
    is_partial: bool,
}

impl Condition {
    pub(crate) fn new<'a>(conjuncts: impl IntoIterator<Item = &'a Scalar>, width: usize) -> Self {
        let is_now = |it: &Scalar| matches!(it, Scalar::System { function: SystemFunction::Now, .. });
        let now_is_not_null = |it: &Scalar| match it {
            Scalar::IsNull { operand, negated } if is_now(operand) => {
                Some(Scalar::Const(Value::Bool(*negated), Type::Bool))
            }
            _ => None,
        };
        let mut condition = Self::default();
        for conjunct in conjuncts {
            let conjunct = conjunct.replace(&now_is_not_null);
            if is_known(&conjunct, width) {
                condition.known.push(conjunct);
            } else {
                condition.is_partial = true;
            }
        }
        condition
    }

    pub(crate) fn known(&self) -> &[Scalar] {
        &self.known
    }

    /// Whether `row` passes, if that is known.
    pub(crate) fn test(&self, row: &[Value]) -> Option<bool> {
        let mut is_sure = !self.is_partial;
        for conjunct in &self.known {
            match conjunct.holds(row, &mut NoEnvironment) {
                Ok(true) => {}
                Ok(false) => return Some(false),
                Err(_) => is_sure = false,
            }
        }
        is_sure.then_some(true)
    }
}

/// A row of which some values may be unknown.
#[derive(Clone, Debug, Default)]
pub(crate) struct PartialRow {
    values: Vec<Value>,
    unknown: SmallVec<[usize; 2]>,
}

/// A key in a form that is the same for all values that compare equal.
pub(crate) type Key = SmallVec<[Value; 2]>;

/// What a unique index holds for a row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum IndexEntry {
    Key(Key),
    /// Nothing that can conflict: the row is outside the predicate, or the key has a null.
    Nothing,
    Unknown,
}

impl IndexEntry {
    /// The entry of a row on which expressions give what `eval` says.
    fn new(index: &UniqueIndex, eval: impl Fn(&Scalar) -> Option<Value>) -> Self {
        match index.predicate.as_ref().map(&eval) {
            Some(None) => return Self::Unknown,
            Some(Some(holds)) if !holds.is_true() => return Self::Nothing,
            _ => {}
        }
        let mut key = Key::new();
        for column in &index.keys {
            match eval(column) {
                None => return Self::Unknown,
                Some(Value::Null) => return Self::Nothing,
                Some(value) => key.push(column.ty().equality_key(&value)),
            }
        }
        Self::Key(key)
    }

    pub(crate) fn of(index: &UniqueIndex, row: &[Value]) -> Self {
        Self::new(index, |scalar| scalar.eval(row, &mut NoEnvironment).ok())
    }

    pub(crate) fn may_conflict_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Nothing, _) | (_, Self::Nothing) => false,
            (Self::Key(key), Self::Key(other)) => key == other,
            _ => true,
        }
    }
}

/// Many entries of one index.
#[derive(Default)]
pub(crate) struct EntrySet {
    keys: FxHashSet<Key>,
    has_unknown: bool,
}

impl EntrySet {
    pub(crate) fn insert(&mut self, entry: IndexEntry) {
        match entry {
            IndexEntry::Key(key) => _ = self.keys.insert(key),
            IndexEntry::Nothing => {}
            IndexEntry::Unknown => self.has_unknown = true,
        }
    }

    pub(crate) fn may_conflict_with(&self, entry: &IndexEntry) -> bool {
        match entry {
            IndexEntry::Key(key) => self.has_unknown || self.keys.contains(key),
            IndexEntry::Nothing => false,
            IndexEntry::Unknown => self.has_unknown || !self.keys.is_empty(),
        }
    }
}

impl PartialRow {
    pub(crate) fn new(values: &[Value]) -> Self {
        Self { values: values.into(), unknown: SmallVec::new() }
    }

    /// The row that `columns` make of this one.
    pub(crate) fn project(&self, columns: &[Scalar]) -> Self {
        let mut row = Self { values: vec![Value::Null; columns.len()], unknown: SmallVec::new() };
        for (at, column) in columns.iter().enumerate() {
            row.set(at, self.eval(column));
        }
        row
    }

    /// This row followed by `more`.
    pub(crate) fn joined(mut self, more: &[Value]) -> Self {
        self.values.extend_from_slice(more);
        self
    }

    pub(crate) fn get(&self, at: usize) -> Option<&Value> {
        self.values.get(at).filter(|_| !self.unknown.contains(&at))
    }

    fn set(&mut self, at: usize, value: Option<Value>) {
        self.unknown.retain(|it| *it != at);
        match value {
            Some(value) => self.values[at] = value,
            None => self.unknown.push(at),
        }
    }

    pub(crate) fn eval(&self, scalar: &Scalar) -> Option<Value> {
        if scalar.any(&|it| matches!(it, Scalar::Column(at, _) if self.get(*at).is_none())) {
            return None;
        }
        scalar.eval(&self.values, &mut NoEnvironment).ok()
    }

    pub(crate) fn entry_in(&self, index: &UniqueIndex) -> IndexEntry {
        IndexEntry::new(index, |scalar| self.eval(scalar))
    }

    /// The first column in which `actual` is known to differ.
    pub(crate) fn difference_from(&self, actual: &[Value]) -> Option<usize> {
        (0..self.values.len()).find(|&at| self.get(at).is_some_and(|value| Some(value) != actual.get(at)))
    }
}

/// What a column gets from `DEFAULT`.
pub(crate) fn bind_default(table: &Table, at: usize) -> Option<Scalar> {
    match &table.columns[at].default {
        Some(default) => bind_value(table, at, Scope::default(), default),
        None => Some(Scalar::Const(Value::Null, table.scope[at].ty)),
    }
}

/// What a column gets from `value`.
pub(crate) fn bind_value(table: &Table, at: usize, scope: Scope<'_>, value: &Expr) -> Option<Scalar> {
    if *value == Expr::Default {
        return bind_default(table, at);
    }
    scope.bind_assignment(value, &table.scope[at].name, table.scope[at].ty, "UPDATE").ok()
}

/// A SET list, and the triggers that follow it.
#[derive(Clone, Debug, Hash)]
pub(crate) struct SetList {
    assignments: Vec<(usize, Scalar)>,
    /// Over `NEW` and then `OLD`.
    triggers: Vec<(usize, Scalar)>,
    /// The columns of a row.
    width: usize,
    pub(crate) key_columns: Vec<KeyColumn>,
}

impl SetList {
    pub(crate) fn bind(table: &Table, scope: Scope<'_>, assignments: &[Assignment]) -> Option<Self> {
        let bind_all = |scope: Scope<'_>, assignments: &[Assignment]| -> Option<Vec<_>> {
            let bind = |Assignment { column, value }: &Assignment| {
                let at = table.position_of(column)?;
                Some((at, bind_value(table, at, scope, value)?))
            };
            assignments.iter().map(bind).collect()
        };
        let records = [("new", table.own_scope()), ("old", table.own_scope())];
        Some(Self {
            assignments: bind_all(scope, assignments)?,
            triggers: bind_all(Scope::of(&records), table.triggers.as_deref().unwrap_or_default())?,
            width: table.columns.len(),
            key_columns: table.key_columns(),
        })
    }

    pub(crate) fn assigns_a_key(&self) -> bool {
        self.assignments.iter().any(|(at, _)| self.key_columns.iter().any(|key| key.at == *at))
    }

    /// Keys are compared as stored, and equal values of variable length can be stored differently.
    pub(crate) fn has_key_of_variable_length(&self) -> bool {
        self.key_columns.iter().any(|it| it.ty.width().is_none())
    }

    /// The row that replaces `old`. The SET list reads `inputs`.
    pub(crate) fn apply(&self, old: &[Value], inputs: &PartialRow) -> PartialRow {
        let mut new = PartialRow::new(&old[..self.width]);
        for (at, value) in &self.assignments {
            new.set(*at, inputs.eval(value));
        }
        if !self.triggers.is_empty() {
            new = new.joined(&old[..self.width]);
            for (at, value) in &self.triggers {
                new.set(*at, new.eval(value));
            }
            new.values.truncate(self.width);
        }
        new
    }
}
