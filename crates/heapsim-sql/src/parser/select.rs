//! `SELECT`, and the select lists that `RETURNING` shares with it.

use heapsim_scenario::{
    CommonTable, Expr, Name, Ordered, RowLockMode, Select, SelectItem, SetOperation, SetOperator, Source,
    SqlError, TableRef, WaitPolicy,
};

use super::cursor::{ends_statement, grammar_error};
use super::names::is_name;
use super::{Parse, Parser};
use crate::keywords::{self};
use crate::lexer::{Kind, Token};
use crate::literal;

/// Whether the token can only come after a select item, or after an empty list of them.
pub(super) fn ends_select_item(token: Token) -> bool {
    #[rustfmt::skip]
    const FOLLOWERS: [&str; 18] = [
        ",", ")", "from", "into", "where", "group", "having", "window", "union", "intersect", "except",
        "order", "limit", "offset", "fetch", "for", "on", "returning",
    ];
    ends_statement(token) || token.is_any(&FOLLOWERS)
}

const MAX_OPERATOR_CHANGES: usize = 8;

fn combined((operator, all): (SetOperator, bool), mut arms: Vec<Select>) -> Select {
    if arms.len() == 1 {
        return arms.swap_remove(0);
    }
    let right = arms.split_off(arms.len().div_ceil(2));
    let arms = [arms, right].map(|half| combined((operator, all), half));
    Select::all_of(Source::SetOperation(SetOperation { operator, all, arms }.into()))
}

impl<'a> Parser<'a> {
    pub(super) fn at_query(&self) -> bool {
        self.peek().is_any(&["select", "table", "with", "values", "("])
    }

    /// A query, perhaps in parentheses.
    pub(super) fn query(&mut self) -> Parse<Box<Select>> {
        self.nested(|parser| {
            let with = parser.clause("with", Self::with_list)?.unwrap_or_default();
            if parser.peek().is_any(&["insert", "update", "delete", "merge"]) {
                return Err(parser.refusal("WITH before a write"));
            }
            let mut select = parser.set_operations(
                &[("union", SetOperator::Union), ("except", SetOperator::Except)],
                |parser| parser.set_operations(&[("intersect", SetOperator::Intersect)], Self::simple_query),
            )?;
            if !select.order_by.is_empty()
                || select.limit.is_some()
                || select.offset.is_some()
                || select.locking.is_some()
            {
                parser.refuse_query_clauses("clauses after a query in parentheses")?;
            } else {
                parser.select_tail(&mut select)?;
            }
            select.with.splice(..0, with);
            Ok(select.into())
        })
    }

    fn with_list(&mut self) -> Parse<Vec<CommonTable>> {
        let recursive = self.eat("recursive");
        self.list(|parser| {
            let name = parser.name()?;
            let columns = if parser.at("(") { parser.parenthesized_list(Self::name)? } else { Vec::new() };
            parser.expect("as")?;
            parser.eat_any(&["materialized", "not materialized"]);
            parser.expect("(")?;
            parser.refuse_any(&["insert", "update", "delete", "merge"], "writes in WITH")?;
            let query = *parser.query()?;
            parser.expect(")")?;
            parser.refuse_any(&["search", "cycle"], "SEARCH and CYCLE")?;
            Ok(CommonTable { name, columns, recursive, query })
        })
    }

    /// Operands with any of these operators between them. A run of one kind of union becomes a balanced tree.
    fn set_operations(
        &mut self,
        operators: &[(&str, SetOperator)],
        operand: fn(&mut Self) -> Parse<Select>,
    ) -> Parse<Select> {
        let (mut arms, mut kind, mut changes) = (vec![operand(self)?], (SetOperator::Union, true), 0);
        while let Some(&(_, operator)) = operators.iter().find(|it| self.eat(it.0)) {
            let next = (operator, !self.eat("distinct") && self.eat("all"));
            if next != kind || operator != SetOperator::Union {
                (arms, changes) = (vec![combined(kind, arms)], changes + 1);
            }
            if changes > MAX_OPERATOR_CHANGES {
                return Err(self
                    .refusal(format!("more than {MAX_OPERATOR_CHANGES} set operations of different kinds")));
            }
            kind = next;
            arms.push(operand(self)?);
        }
        Ok(combined(kind, arms))
    }

    fn simple_query(&mut self) -> Parse<Select> {
        if self.eat("(") {
            let query = self.query()?;
            return self.expect(")").map(|()| *query);
        }
        if self.eat("table") {
            return Ok(Select::all_of(Source::Table(TableRef::named(self.table_with_partitions(true)?))));
        }
        if self.eat("values") {
            return Ok(Select::all_of(Source::Values(
                self.list(|parser| parser.parenthesized_list(Self::expr))?,
            )));
        }
        let mut select = Select::default();
        self.expect("select")?;
        self.select_body(&mut select).map(|()| select)
    }

    pub(super) fn refuse_query_clauses(&self, feature: &str) -> Parse<()> {
        self.refuse_any(
            &["union", "intersect", "except", "order", "limit", "offset", "fetch", "for"],
            feature,
        )
    }

    fn select_body(&mut self, select: &mut Select) -> Parse<()> {
        self.refuse_any(&["distinct on"], "DISTINCT ON")?;
        select.distinct = !self.eat("all") && self.eat("distinct");
        if select.distinct || !ends_select_item(self.peek()) {
            select.items = self.list(Self::select_item)?;
        }
        self.refuse_any(&["into"], "SELECT INTO")?;
        select.from = self.clause("from", Self::source)?;
        select.filter = self.clause("where", Self::expr)?;
        select.group_by = self.clause("group by", Self::group_by)?.unwrap_or_default();
        select.having = self.clause("having", Self::expr)?;
        self.refuse_any(&["window"], "named windows")
    }

    pub(super) fn select_item(&mut self) -> Parse<SelectItem> {
        if self.eat("*") {
            return Ok(SelectItem::Star(None));
        }
        let first = self.peek();
        if is_name(first) && self.second().is(".") && self.after(self.second()).is("*") {
            let table = self.name()?;
            self.expect(". *")?;
            if !ends_select_item(self.peek()) {
                return Err(self.refusal_at(first, "whole-row references"));
            }
            return Ok(SelectItem::Star(Some(table)));
        }
        let expr = self.item_expr()?;
        let next = self.peek();
        let bare_label =
            next.kind == Kind::QuotedName || (next.kind == Kind::Word && !keywords::needs_as(next.text));
        let is_position = first.is("position") && matches!(expr, Expr::Call(_));
        let label = if bare_label || self.eat("as") {
            Some(self.label()?)
        } else {
            self.clock_label(first, &expr).or(is_position.then(|| "position".into()))
        };
        Ok(SelectItem::Expr(expr, label))
    }

    /// The other spellings of `now()` keep their own name as the column's heading.
    fn clock_label(&self, first: Token<'a>, mut expr: &Expr) -> Option<Name> {
        while let Expr::Cast(inner, _) = expr {
            expr = inner;
        }
        if !matches!(expr, Expr::Call(call) if call.name == "now") {
            return None;
        }
        let mut tokens = self.taken_since(first);
        tokens
            .find(|it| it.is_any(&["current_timestamp", "transaction_timestamp"]))
            .map(|it| literal::name(&it))
    }

    fn group_by(&mut self) -> Parse<Vec<Expr>> {
        self.refuse_any(&["all", "distinct"], "grouping sets")?;
        self.list(|parser| {
            parser.refuse_any(&["( )", "rollup (", "cube (", "grouping sets"], "grouping sets")?;
            parser.expr()
        })
    }

    /// `ORDER BY`, then the limits and the locking clause in either order.
    fn select_tail(&mut self, select: &mut Select) -> Parse<()> {
        if self.begins("order by")? {
            select.order_by = self.list(|parser| {
                let expr = parser.expr()?;
                parser.refuse_any(&["using"], "ORDER BY with USING")?;
                Ok(parser.direction(expr))
            })?;
        }
        select.locking = self.locking(select)?;
        let (mut limited, mut offset) = (false, false);
        loop {
            if !limited && self.peek().is_any(&["limit", "fetch"]) {
                (limited, select.limit) = (true, self.limit()?);
            } else if !offset && self.eat("offset") {
                let plain = self.peek().kind == Kind::Number && self.second().is_any(&["row", "rows"]);
                (offset, select.offset) = (true, Some(self.expr()?));
                if !plain {
                    self.refuse_any(&["row", "rows"], "OFFSET .. ROWS with a computed count")?;
                }
                self.eat_any(&["row", "rows"]);
            } else {
                break;
            }
        }
        if select.locking.is_none() {
            select.locking = self.locking(select)?;
        }
        Ok(())
    }

    /// `[ASC | DESC] [NULLS FIRST | NULLS LAST]`
    pub(super) fn direction(&mut self, expr: Expr) -> Ordered {
        let descending = !self.eat("asc") && self.eat("desc");
        let nulls_first = self.eat("nulls first") || (!self.eat("nulls last") && descending);
        Ordered { expr, descending, nulls_first }
    }

    fn limit(&mut self) -> Parse<Option<Expr>> {
        let first = self.advance();
        if first.is("limit") {
            let limit = if self.eat("all") { None } else { Some(self.expr()?) };
            if self.eat(",") {
                self.expr()?;
                let error = SqlError::syntax("LIMIT #,# syntax is not supported");
                return Err(grammar_error(first, error.with_hint("Use separate LIMIT and OFFSET clauses.")));
            }
            return Ok(limit);
        }
        if !self.eat("first") {
            self.expect("next")?;
        }
        let count = match self.peek().kind {
            Kind::Number => Expr::Literal(self.number()?),
            _ if self.peek().is_any(&["row", "rows"]) && self.second().is_any(&["only", "with"]) => {
                Expr::int(1)
            }
            _ => return Err(self.refusal("FETCH FIRST with a computed count")),
        };
        if !self.eat("row") {
            self.expect("rows")?;
        }
        self.refuse_any(&["with"], "WITH TIES")?;
        self.expect("only")?;
        Ok(Some(count))
    }

    fn locking(&mut self, select: &Select) -> Parse<Option<(RowLockMode, WaitPolicy)>> {
        if !self.eat("for") {
            return Ok(None);
        }
        self.refuse_any(&["read"], "FOR READ ONLY")?;
        let mode = if self.begins("key share")? {
            RowLockMode::KeyShare
        } else if self.begins("no key update")? {
            RowLockMode::NoKeyUpdate
        } else if self.eat("share") {
            RowLockMode::Share
        } else {
            self.expect("update")?;
            RowLockMode::Update
        };
        if self.eat("of") {
            self.list(|parser| {
                let first = parser.peek();
                let name = parser.name()?;
                match &select.from {
                    Some(Source::Table(table)) if table.exposed_name() == name && !parser.at(".") => Ok(()),
                    _ => Err(parser.refusal_at(first, "locking anything but the table in FROM")),
                }
            })?;
        }
        let policy = if self.eat("nowait") {
            WaitPolicy::Error
        } else if self.begins("skip locked")? {
            WaitPolicy::Skip
        } else {
            WaitPolicy::Block
        };
        self.refuse_any(&["for"], "several locking clauses")?;
        Ok(Some((mode, policy)))
    }
}
