//! `FROM`, as a list in which each relation is joined to all those before it.

use heapsim_scenario::{
    Expr, FromItem, FromSource, FunctionRef, Name, Source, TableRef, is_aggregate, is_set_function,
};

use super::Parse;
use super::cursor::Parser;
use super::names::class_of;
use super::select::ends_select_item;
use crate::keywords::Class;

/// The most relations in one list.
const MAX_RELATIONS: usize = 64;

fn is_plain(item: &FromItem) -> bool {
    !item.ordinality && !item.is_outer && item.on.is_none() && item.using.is_empty()
}

fn as_function(item: &FromItem) -> Option<FunctionRef> {
    let FromSource::Function(name, args) = &item.source else { return None };
    let call = || FunctionRef {
        name: name.clone(),
        args: args.clone(),
        alias: item.alias.clone(),
        columns: item.columns.clone(),
    };
    (is_plain(item) && is_set_function(name)).then(call)
}

impl Parser<'_> {
    pub(super) fn source(&mut self) -> Parse<Source> {
        let mut items = vec![self.relation()?];
        loop {
            self.refuse(&[
                ("right", "RIGHT JOIN"),
                ("full", "FULL JOIN"),
                ("natural", "NATURAL JOIN"),
                ("tablesample", "TABLESAMPLE"),
            ])?;
            if items.len() > MAX_RELATIONS {
                return Err(self.refusal(format!("more than {MAX_RELATIONS} relations in FROM")));
            } else if self.eat(",") || self.begins("cross join")? {
                items.push(self.relation()?);
            } else if self.peek().is_any(&["join", "inner", "left"]) {
                items.push(self.join()?);
            } else {
                break;
            }
        }
        Ok(match &items[..] {
            [FromItem { source: FromSource::Named(name), alias, columns, .. }] if columns.is_empty() => {
                Source::Table(TableRef { name: name.clone(), alias: alias.clone() })
            }
            _ => items
                .iter()
                .map(as_function)
                .collect::<Option<_>>()
                .map_or(Source::Join(items), Source::Functions),
        })
    }

    fn join(&mut self) -> Parse<FromItem> {
        let is_outer = !self.eat("inner") && self.eat_any(&["left outer", "left"]);
        self.expect("join")?;
        let mut item = FromItem { is_outer, ..self.relation()? };
        self.refuse_any(
            &["join", "inner", "left", "right", "full", "cross", "natural"],
            "joins inside one another",
        )?;
        if self.eat("using") {
            item.using = self.parenthesized_list(Self::name)?;
            self.refuse_any(&["as"], "an alias for USING")?;
        } else {
            self.expect("on")?;
            item.on = Some(self.expr()?);
        }
        Ok(item)
    }

    fn relation(&mut self) -> Parse<FromItem> {
        let lateral = self.eat("lateral");
        self.refuse_any(&["rows from"], "ROWS FROM")?;
        let source = if self.at_subquery() || self.at("( (") {
            self.advance();
            let query = self.query()?;
            self.expect(")").map(|()| FromSource::Query { query, lateral })?
        } else if self.at("(") {
            return Err(self.refusal("joins in parentheses"));
        } else if self.at_table_function() {
            self.table_function()?
        } else if lateral || !(self.at_name() || self.at("only")) {
            // Nearly anything that is called like a function can stand here.
            return Err(match class_of(self.peek()) {
                Some(_) if lateral || !ends_select_item(self.peek()) => self.refusal_of_word("FROM"),
                _ => self.syntax_error(),
            });
        } else {
            FromSource::Named(self.table_with_partitions(true)?)
        };
        let ordinality = matches!(source, FromSource::Function(..)) && self.eat("with ordinality");
        self.refuse_any(&["as ("], "column definition lists")?;
        let mut item = FromItem { ordinality, ..FromItem::new(source, self.alias()?) };
        if item.alias.is_some() && self.at("(") {
            item.columns = self.parenthesized_list(|parser| {
                let column = parser.name()?;
                if class_of(parser.peek()).is_some() {
                    Err(parser.refusal("column definition lists"))
                } else {
                    Ok(column)
                }
            })?;
        }
        Ok(item)
    }

    pub(super) fn alias(&mut self) -> Parse<Option<Name>> {
        (self.eat("as") || self.at_name()).then(|| self.name()).transpose()
    }

    fn at_table_function(&self) -> bool {
        let name = if self.second().is(".") { self.after(self.second()) } else { self.peek() };
        !matches!(class_of(self.peek()), None | Some(Class::Reserved)) && self.after(name).is("(")
    }

    fn table_function(&mut self) -> Parse<FromSource> {
        let first = self.peek();
        let name = if self.second().is(".") { self.object_name()? } else { self.label()? };
        if !self.is_function(&name) || is_aggregate(&name) {
            return Err(self.refusal_at(first, format!("function {name} in FROM")));
        }
        let args = self.plain_arguments(&name)?;
        Ok(FromSource::Function(name, args))
    }

    /// The arguments of a call that cannot be an aggregate's, with their parentheses.
    pub(super) fn plain_arguments(&mut self, function: &str) -> Parse<Vec<Expr>> {
        self.expect("(")?;
        self.refuse_any(&["*", "all", "distinct"], "aggregates in this place")?;
        let args = if self.at(")") { Vec::new() } else { self.arguments(function)? };
        self.refuse_any(&["order"], "aggregates in this place")?;
        self.expect(")").map(|()| args)
    }
}
