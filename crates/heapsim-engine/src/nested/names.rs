//! Looking up, for the binder, what a statement names beside its own tables.

use std::cell::RefCell;
use std::sync::Arc;

use heapsim_page::Oid;
use heapsim_scenario::{
    Frame, LockMode, Outside, Routine, Scalar, Scope, Select, SqlError, SqlResult, Subquery, Value, Variable,
};
use heapsim_storage::{BackendId, Catalog, Cx, LockTag, Object, RelationRef, Run, Table, View};

use super::query::describe;

/// The variables, `WITH` queries and functions that one query can name.
#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) backend: BackendId,
    pub(crate) frame: &'a Frame,
    uses: &'a RefCell<Uses>,
    /// How many queries and views it is inside.
    depth: u32,
}

/// What binding has come across.
#[derive(Default)]
struct Uses {
    /// Positions in the frame.
    variables: Vec<usize>,
    tables: Vec<Oid>,
}

/// Binds something, and then locks the tables that its inner queries will read, as parse analysis does.
pub(crate) fn with_names<T>(
    cx: &mut Cx<'_>,
    frame: &Frame,
    bind: impl FnOnce(&Names<'_>) -> SqlResult<T>,
) -> Run<T> {
    let uses = RefCell::default();
    let bound = bind(&Names { catalog: &cx.db.catalog, backend: cx.id, frame, uses: &uses, depth: 0 })?;
    for table in uses.into_inner().tables {
        cx.lock(LockTag::Table(table), LockMode::AccessShare)?;
    }
    Ok(bound)
}

/// Binds what is evaluated at once. Its inner queries take their own locks.
pub(crate) fn bind_now<T>(
    cx: &Cx<'_>,
    frame: &Frame,
    bind: impl FnOnce(Scope<'_>) -> SqlResult<T>,
) -> SqlResult<T> {
    let names = Names { catalog: &cx.db.catalog, backend: cx.id, frame, uses: &RefCell::default(), depth: 0 };
    bind(Scope::default().within(&names))
}

impl<'a> Names<'a> {
    /// The same for a query inside this one, which has `frame`.
    pub(crate) fn inner<'b>(&self, frame: &'b Frame) -> SqlResult<Names<'b>>
    where
        'a: 'b,
    {
        if self.depth == super::MAX_NESTING / 2 {
            return Err(SqlError::unsupported(format!(
                "more than {} queries and views inside one another",
                self.depth
            )));
        }
        Ok(Names { frame, depth: self.depth + 1, ..*self })
    }

    pub(crate) fn view(&self, name: &str) -> Option<&'a View> {
        match self.catalog.pageless(self.backend, name) {
            Some(Object::View(view)) => Some(view),
            _ => None,
        }
    }

    /// The table with this name, if a query can read it as it stands.
    pub(crate) fn table(&self, name: &str) -> Option<Arc<Table>> {
        let RelationRef::Table(table) = self.catalog.find(self.backend, name)? else { return None };
        self.uses.borrow_mut().tables.push(table.oid);
        Some(table)
    }
}

impl Outside for Names<'_> {
    fn variable(&self, table: Option<&str>, name: &str, is_used: bool) -> Option<&Variable> {
        let position = self.frame.position(table, name)?;
        self.uses.borrow_mut().variables.extend(is_used.then_some(position));
        Some(&self.frame.variables[position])
    }

    fn fields(&self, record: &str) -> Vec<&str> {
        let fields =
            self.frame.variables.iter().filter(|it| !it.is_exposed && it.table.as_deref() == Some(record));
        fields.map(|it| it.name.as_str()).collect()
    }

    fn routines(&self, name: &str) -> Vec<Arc<Routine>> {
        routines_named(self.catalog, self.backend, name)
    }

    fn subquery(&self, query: Arc<Select>, scope: Scope<'_>) -> SqlResult<(Subquery, Vec<Scalar>)> {
        let (mut frame, first) = (self.frame.clone(), self.frame.variables.len());
        frame.variables.extend(scope.columns().map(|(table, column)| Variable {
            table: Some(table.into()),
            ..Variable::new(&column.name, column.ty, Value::Null)
        }));
        let columns = describe(&self.inner(&frame)?, &query)?;
        let mut used: Vec<_> = self.uses.borrow_mut().variables.extract_if(.., |at| *at >= first).collect();
        used.sort_unstable();
        used.dedup();
        let outer = frame.variables.split_off(first);
        frame.variables.extend(used.iter().map(|at| outer[at - first].clone()));
        let args = used.iter().map(|at| Scalar::Column(at - first, outer[at - first].ty)).collect();
        Ok((Subquery { query, frame, columns }, args))
    }
}

/// The users' routines that `backend` knows by `name`.
pub(crate) fn routines_named(catalog: &Catalog, backend: BackendId, name: &str) -> Vec<Arc<Routine>> {
    let routine = |object: &Arc<Object>| match &**object {
        Object::Routine(routine) if routine.name == name => Some(routine.clone()),
        _ => None,
    };
    catalog.objects(backend).filter_map(routine).collect()
}
