//! The variables of a PL/pgSQL routine.
//!
//! A record is a variable that holds its text, and after it one variable for each field.

use heapsim_scenario::Target;
use heapsim_scenario::{
    Expr, Frame, Name, Precedence, ResultColumn, SqlError, SqlResult, Type, Value, Variable, format_record,
};

use super::routine::Firing;
use crate::exec::Env;

/// Converts a value as PL/pgSQL's assignments do.
pub(super) fn convert(env: &mut Env<'_, '_>, (ty, value): (Type, Value), to: Type) -> SqlResult<Value> {
    if ty == to || value.is_null() { Ok(value) } else { ty.conversion(0, to)?.eval(&[value], env) }
}

pub(super) struct Variables {
    pub(super) frame: Frame,
    precedence: Precedence,
    /// The names that have been declared and are in scope.
    scopes: Vec<Name>,
}

impl Variables {
    pub(super) fn new(frame: Frame, precedence: Precedence) -> Self {
        Self { frame, precedence, scopes: Vec::new() }
    }

    pub(super) fn declare(&mut self, name: &str, ty: Type, value: Value) {
        self.frame.variables.push(Variable { precedence: self.precedence, ..Variable::new(name, ty, value) });
        self.scopes.push(name.into());
    }

    /// How many have been declared, for [`Self::forget_after`].
    pub(super) fn mark(&self) -> usize {
        self.scopes.len()
    }

    /// Ends the scope of all that have been declared since `mark`.
    pub(super) fn forget_after(&mut self, mark: usize) {
        for name in self.scopes.split_off(mark).iter().rev() {
            let at = self.frame.position(None, name).expect("it was declared");
            self.frame.variables.truncate(at);
        }
    }

    /// The places of the fields of the record at `at`.
    fn fields_at(&self, at: usize) -> std::ops::Range<usize> {
        at + 1..at + 1 + self.frame.variables[at + 1..].iter().take_while(|it| !it.is_exposed).count()
    }

    /// The fields of the record that `expr` is, if it is one.
    pub(super) fn record(&self, expr: &Expr) -> Option<Vec<(Type, Value)>> {
        let Expr::Column { table: None, name } = expr else { return None };
        let at = self.frame.position(None, name).filter(|&at| self.frame.variables[at].ty == Type::Record)?;
        Some(self.frame.variables[self.fields_at(at)].iter().map(|it| (it.ty, it.value.clone())).collect())
    }

    fn refresh_text(&mut self, at: usize) {
        let fields = &self.frame.variables[self.fields_at(at)];
        let is_null = fields.iter().all(|it| it.value.is_null());
        self.frame.variables[at].value =
            if is_null { Value::Null } else { format_record(fields.iter().map(|it| (it.ty, &it.value))) };
    }

    fn set_record<'a>(&mut self, at: usize, columns: impl Iterator<Item = (&'a str, Type)>, row: &[Value]) {
        let (record, precedence) = (self.frame.variables[at].name.clone(), self.precedence);
        let field = |(position, (name, ty))| Variable {
            table: Some(record.clone()),
            is_exposed: false,
            precedence,
            ..Variable::new(name, ty, row.get(position).cloned().unwrap_or_default())
        };
        self.frame.variables.splice(self.fields_at(at), columns.enumerate().map(field));
        self.refresh_text(at);
    }

    fn find(&self, target: &Target) -> SqlResult<usize> {
        self.frame.position(target.record.as_deref(), &target.name).ok_or_else(|| match &target.record {
            Some(record) => SqlError::new(format!("record \"{record}\" has no field \"{}\"", target.name)),
            None => {
                SqlError::unsupported(format!("an assignment to {}, which is not a variable", target.name))
            }
        })
    }

    pub(super) fn assign(
        &mut self,
        env: &mut Env<'_, '_>,
        target: &Target,
        value: (Type, Value),
    ) -> SqlResult<()> {
        let at = self.find(target)?;
        if self.frame.variables[at].ty == Type::Record {
            return Err(SqlError::unsupported("an assignment to a whole record"));
        }
        self.frame.variables[at].value = convert(env, value, self.frame.variables[at].ty)?;
        if !self.frame.variables[at].is_exposed {
            self.refresh_text(
                self.frame.variables[..at]
                    .iter()
                    .rposition(|it| it.is_exposed)
                    .expect("a field follows its record"),
            );
        }
        Ok(())
    }

    /// Assigns a query's row, or nulls if `row` is empty.
    pub(super) fn assign_row(
        &mut self,
        env: &mut Env<'_, '_>,
        targets: &[Target],
        columns: &[ResultColumn],
        row: &[Value],
    ) -> SqlResult<()> {
        if let [only] = targets
            && let at = self.find(only)?
            && self.frame.variables[at].ty == Type::Record
        {
            self.set_record(at, columns.iter().map(|it| (it.name.as_str(), it.ty)), row);
            return Ok(());
        }
        let mut values = columns.iter().map(|it| it.ty).zip(row.iter().cloned());
        targets.iter().try_for_each(|target| {
            self.assign(env, target, values.next().unwrap_or((Type::Text, Value::Null)))
        })
    }

    /// Sets one that the language itself keeps, such as `found`.
    pub(super) fn set(&mut self, name: &str, value: Value) {
        let at = self.frame.position(None, name).expect("it was declared");
        self.frame.variables[at].value = value;
    }

    /// Declares `new`, `old` and the variables whose names start with `tg_`.
    pub(super) fn declare_firing(&mut self, &Firing { table, trigger, operation, old, new }: &Firing<'_>) {
        for (name, row) in [("old", old), ("new", new)] {
            self.declare(name, Type::Record, Value::Null);
            let columns = table.columns.iter().map(|it| (it.name.as_str(), it.ty));
            self.set_record(self.frame.variables.len() - 1, columns, row.unwrap_or_default());
        }
        for (name, text) in [
            ("tg_name", trigger.name.as_str()),
            ("tg_when", if trigger.is_before { "BEFORE" } else { "AFTER" }),
            ("tg_level", if trigger.for_each_row { "ROW" } else { "STATEMENT" }),
            ("tg_op", &format!("{operation:?}").to_ascii_uppercase()),
            ("tg_table_name", &table.name),
            ("tg_relname", &table.name),
        ] {
            self.declare(name, Type::Text, Value::text(text));
        }
    }
}
