//! Small edits inside statements. They are numbered in the order in which one walk over the case meets them.

use heapsim_scenario::{
    BinaryOp, CopyFrom, CreateTable, Expr, Insert, InsertSource, Literal, Query, Select, SelectItem, Source,
    Statement, Storage, TableRef, Vacuum,
};

use super::plans::is_plan;
use crate::Case;

/// Counts the edits that it is offered, and makes the one whose number it is waiting for.
struct Walk {
    offered: usize,
    wanted: Option<usize>,
}

impl Walk {
    fn offer(&mut self, applies: bool, edit: impl FnOnce()) {
        if applies {
            if self.wanted == Some(self.offered) {
                edit();
            }
            self.offered += 1;
        }
    }

    fn reset<T: Default + PartialEq>(&mut self, value: &mut T) {
        self.offer(*value != T::default(), || *value = T::default());
    }

    /// Offers to remove each item, as long as more than `least` are left.
    fn thin<T>(&mut self, items: &mut Vec<T>, least: usize) {
        for at in (0..items.len()).rev() {
            self.offer(items.len() > least, || drop(items.remove(at)));
        }
    }

    fn expr(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Literal(Literal::Int(number)) => {
                for smaller in [1, *number / 2, *number - *number / 8 - 1] {
                    self.offer(0 < smaller && smaller < *number, || *number = smaller);
                }
            }
            Expr::Binary(op, left, right) => {
                // A comparison's sides have another type than it has; those of these operators do not.
                let keeps_type =
                    !matches!(op, BinaryOp::Compare(_) | BinaryOp::Contains | BinaryOp::JsonFieldText);
                let mut replacement = None;
                self.offer(keeps_type, || replacement = Some((**left).clone()));
                self.offer(keeps_type, || replacement = Some((**right).clone()));
                self.expr(left);
                self.expr(right);
                if let Some(simpler) = replacement {
                    *expr = simpler;
                }
            }
            Expr::Between { low, high, .. } => [low, high].into_iter().for_each(|it| self.expr(it)),
            Expr::In { list, .. } => {
                self.thin(list, 1);
                list.iter_mut().for_each(|it| self.expr(it));
            }
            Expr::Call(call) => call.args.iter_mut().for_each(|it| self.expr(it)),
            Expr::Cast(operand, _) => self.expr(operand),
            _ => {}
        }
    }

    fn filter(&mut self, filter: &mut Option<Expr>) {
        self.reset(filter);
        filter.iter_mut().for_each(|it| self.expr(it));
    }

    fn select(&mut self, select: &mut Select) {
        self.reset(&mut select.limit);
        self.reset(&mut select.order_by);
        self.filter(&mut select.filter);
        if let Some(Source::Functions(functions)) = &mut select.from {
            functions.iter_mut().flat_map(|it| &mut it.args).for_each(|it| self.expr(it));
        } else {
            self.thin(&mut select.items, 1);
        }
        for item in &mut select.items {
            if let SelectItem::Expr(expr, _) = item {
                self.expr(expr);
            }
        }
    }

    fn table(&mut self, table: &mut CreateTable) {
        self.thin(&mut table.keys, 0);
        self.reset(&mut table.options);
        table.columns.iter_mut().for_each(|column| self.reset::<Option<Storage>>(&mut column.storage));
    }

    fn vacuum(&mut self, vacuum: &mut Vacuum) {
        self.reset(&mut vacuum.freeze);
        self.reset(&mut vacuum.disable_page_skipping);
        self.reset(&mut vacuum.index_cleanup);
        self.reset(&mut vacuum.truncate);
    }

    fn statement(&mut self, statement: &mut Statement) {
        match statement {
            Statement::Select(select) | Statement::Declare { query: select, .. } => self.select(select),
            Statement::Insert(insert) => {
                self.reset(&mut insert.returning);
                self.reset(&mut insert.on_conflict);
                match &mut insert.source {
                    InsertSource::Select(select) => self.select(select),
                    InsertSource::Values(rows) => {
                        self.thin(rows, 1);
                        rows.iter_mut().flatten().for_each(|it| self.expr(it));
                    }
                }
            }
            Statement::Copy(copy) => {
                let half = copy.rows.len() / 2;
                self.offer(half > 1, || copy.rows.truncate(half));
                self.thin(&mut copy.rows, 1);
                self.reset(&mut copy.freeze);
                // isolationtester cannot feed a COPY.
                let mut insert = None;
                self.offer(!copy.rows.is_empty(), || insert = Some(as_insert(copy)));
                if let Some(insert) = insert {
                    *statement = insert;
                }
            }
            Statement::Update(update) => {
                self.reset(&mut update.returning);
                self.thin(&mut update.assignments, 1);
                self.filter(&mut update.filter);
                update.assignments.iter_mut().for_each(|it| self.expr(&mut it.value));
            }
            Statement::Delete(delete) => {
                self.reset(&mut delete.returning);
                self.filter(&mut delete.filter);
            }
            Statement::CreateIndex(index) => {
                self.reset(&mut index.predicate);
                self.reset(&mut index.include);
                self.reset(&mut index.options);
                self.reset(&mut index.unique);
                self.reset(&mut index.concurrently);
                self.reset(&mut index.method);
                self.thin(&mut index.keys, 1);
                for key in &mut index.keys {
                    self.offer(key.descending || key.nulls_first, || {
                        (key.descending, key.nulls_first) = (false, false)
                    });
                }
            }
            Statement::Fetch { count, .. } => {
                self.offer(count.is_some_and(|it| it > 1), || *count = count.map(|it| it / 2))
            }
            Statement::CreateTable(table) => self.table(table),
            Statement::Vacuum(vacuum) => self.vacuum(vacuum),
            Statement::Begin(isolation) => self.reset(isolation),
            _ => {}
        }
    }

    fn case(&mut self, case: &mut Case) {
        let mut columns = Vec::new();
        edit_statements(case, |statements| {
            if let [Statement::CreateTable(table)] = &statements[..] {
                columns.extend(table.columns.iter().skip(1).map(|column| column.name.clone()));
            }
        });
        for column in columns {
            self.offer(true, || {
                edit_statements(case, |all| all.iter_mut().for_each(|it| drop_column(it, &column)))
            });
        }

        edit_statements(case, |statements| {
            // With only some of a plan's settings, a real planner would have a choice.
            if !is_plan(statements) {
                self.thin(statements, 1);
            }
            statements.iter_mut().for_each(|statement| self.statement(statement));
        });
    }
}

/// A field of COPY data, with a long run of one letter as a call that later edits can shorten.
fn as_expression(field: &str) -> Expr {
    let rest =
        field.trim_start_matches(field.chars().next().filter(char::is_ascii_alphabetic).unwrap_or('\0'));
    match field.len() - rest.len() {
        0..8 => Expr::text(field),
        run => Expr::call("repeat", vec![Expr::text(&field[..1]), Expr::int(run as i64)])
            .binary(BinaryOp::Concat, Expr::text(rest)),
    }
}

fn as_insert(copy: &CopyFrom) -> Statement {
    let value = |field: &Option<String>| {
        field.as_ref().map_or(Expr::Literal(Literal::Null), |text| as_expression(text))
    };
    let source = InsertSource::Values(copy.rows.iter().map(|row| row.iter().map(value).collect()).collect());
    let (table, columns) = (TableRef::named(&copy.table), copy.columns.clone());
    Statement::Insert(Box::new(Insert { table, columns, source, on_conflict: None, returning: Vec::new() }))
}

pub(super) fn edit_statements(case: &mut Case, mut edit: impl FnMut(&mut Vec<Statement>)) {
    let of_sessions = case
        .spec
        .sessions
        .iter_mut()
        .flat_map(|it| it.setup.iter_mut().chain(it.steps.iter_mut().map(|step| &mut step.query)));
    for query in case.spec.setup.iter_mut().chain(of_sessions) {
        let mut statements = query.statements.to_vec();
        edit(&mut statements);
        *query = Query::from(statements);
    }
}

fn remove_name(names: &mut Vec<String>, name: &str) -> Option<usize> {
    names.iter().position(|it| it == name).filter(|_| names.len() > 1).inspect(|&at| drop(names.remove(at)))
}

/// A statement from a file may have fewer values than columns.
fn remove_at<T>(items: &mut Vec<T>, at: usize) {
    if at < items.len() && items.len() > 1 {
        items.remove(at);
    }
}

/// Takes a column out of the table and out of the rows inserted. Other uses of it become errors.
fn drop_column(statement: &mut Statement, name: &str) {
    match statement {
        Statement::CreateTable(table) => table.columns.retain(|column| column.name != name),
        Statement::Insert(insert) => {
            let Some(at) = remove_name(&mut insert.columns, name) else { return };
            match &mut insert.source {
                InsertSource::Values(rows) => rows.iter_mut().for_each(|row| remove_at(row, at)),
                InsertSource::Select(select) => remove_at(&mut select.items, at),
            }
        }
        Statement::Copy(copy) => {
            let Some(at) = remove_name(&mut copy.columns, name) else { return };
            copy.rows.iter_mut().for_each(|row| remove_at(row, at));
        }
        _ => {}
    }
}

/// How many edits there are.
pub(super) fn count(case: &Case) -> usize {
    let mut walk = Walk { offered: 0, wanted: None };
    walk.case(&mut case.clone());
    walk.offered
}

/// Makes the edit with this number.
pub(super) fn apply(case: &mut Case, number: usize) {
    Walk { offered: 0, wanted: Some(number) }.case(case);
}
