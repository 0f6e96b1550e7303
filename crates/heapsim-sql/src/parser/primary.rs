//! The operands of expressions: constants, columns, calls and the forms that key words introduce.

use heapsim_scenario::{
    Call, Expr, FunctionRef, Literal, Name, Select, Source, SubLink, Type, is_known_function, is_parameter,
    is_set_function,
};

use super::names::class_of;
use super::{Parse, Parser};
use crate::keywords::Class;
use crate::lexer::{Foreign, Kind, Token};
use crate::literal;

/// Functions that are called without parentheses.
const VALUE_FUNCTIONS: [&str; 9] = [
    "current_catalog",
    "current_role",
    "current_schema",
    "current_time",
    "current_user",
    "localtime",
    "session_user",
    "system_user",
    "user",
];

/// A key word such as `coalesce` has a grammar of its own, without aggregate or window clauses.
fn is_special(first: Token, schema: Option<&Name>) -> bool {
    schema.is_none() && class_of(first) == Some(Class::ColumnName)
}

/// The functions that give one row of several columns. A field of a call is a subquery of it.
const ONE_ROW_FUNCTIONS: [&str; 7] = [
    "heap_tuple_infomask_flags",
    "page_header",
    "bt_metap",
    "bt_page_stats",
    "pg_visibility_map_summary",
    "pgstattuple",
    "pgstatindex",
];

impl Parser<'_> {
    pub(super) fn primary(&mut self) -> Parse<Expr> {
        if self.at("(") {
            let inner = self.parenthesized()?;
            return self.subscripts(inner);
        }
        let expr = match self.peek().kind {
            Kind::Number => self.number().map(Expr::Literal),
            Kind::String => self.string().map(Expr::text),
            Kind::Foreign(Foreign::BitString) => self.bit_string(),
            Kind::Foreign(Foreign::Parameter) if is_parameter(self.peek().text) => {
                let parameter = Expr::column(self.advance().text);
                return self.subscripts(parameter);
            }
            _ => match class_of(self.peek()) {
                None => Err(self.syntax_error()),
                Some(Class::Reserved) => self.reserved_form(),
                Some(class) => return self.named(class),
            },
        }?;
        self.node(expr)
    }

    pub(super) fn number(&mut self) -> Parse<Literal> {
        let value =
            literal::number(self.peek().text).ok_or_else(|| self.refusal("integers beyond 128 bits"))?;
        self.advance();
        Ok(value)
    }

    fn bit_string(&mut self) -> Parse<Expr> {
        let text = self.peek().text;
        let (radix, width) = if text.starts_with(['x', 'X']) { (16, 4) } else { (2, 1) };
        let digits = text.get(2..text.len() - 1).filter(|_| text.ends_with('\'')).and_then(|it| {
            it.chars().map(|c| Some(format!("{:0width$b}", c.to_digit(radix)?))).collect::<Option<String>>()
        });
        let digits = digits.ok_or_else(|| self.refusal("this bit string"))?;
        self.advance();
        Ok(Expr::Cast(Expr::text(digits).into(), Type::Bit(None)))
    }

    fn subscripts(&mut self, mut expr: Expr) -> Parse<Expr> {
        while self.eat("[") {
            self.refuse_any(&[":"], "array slices")?;
            let index = self.expr()?;
            self.refuse_any(&[":"], "array slices")?;
            self.expect("]")?;
            expr = self.node(Expr::Subscript(Box::new(expr), Box::new(index)))?;
        }
        if let Expr::Call(call) = &expr
            && ONE_ROW_FUNCTIONS.contains(&call.name.as_str())
            && self.peek().is_any(&["."])
            && !self.second().is_any(&["*"])
        {
            self.advance();
            let from =
                FunctionRef { name: call.name.clone(), args: call.args.clone(), ..FunctionRef::default() };
            let query = Select {
                from: Some(Source::Functions(vec![from])),
                ..Select::of_values([Expr::column(self.name()?)])
            };
            expr = self.node(Expr::Subquery(SubLink::Value, query.into()))?;
        }
        self.refuse_any(&["."], "fields of composite values")?;
        Ok(expr)
    }

    fn reserved_form(&mut self) -> Parse<Expr> {
        if self.eat("case") {
            self.case()
        } else if self.eat("cast") {
            self.cast()
        } else if self.eat("array") {
            self.array()
        } else {
            self.reserved_constant()
        }
    }

    fn reserved_constant(&mut self) -> Parse<Expr> {
        let word = self.peek().text.to_ascii_lowercase();
        self.refuse_any(&["current_timestamp (", "localtimestamp ("], "timestamp precision")?;
        self.refuse_any(&["unique"], "subqueries")?;
        let expr = match word.as_str() {
            "null" => Expr::Literal(Literal::Null),
            "true" => Expr::Literal(Literal::Bool(true)),
            "false" => Expr::Literal(Literal::Bool(false)),
            "default" => Expr::Default,
            "localtimestamp" | "current_date" => Expr::call(word, Vec::new()),
            "current_timestamp" => Expr::call("now", Vec::new()),
            _ if VALUE_FUNCTIONS.contains(&word.as_str()) => {
                return Err(self.refusal(format!("function {word}")));
            }
            _ => return Err(self.syntax_error()),
        };
        self.advance();
        Ok(expr)
    }

    fn case(&mut self) -> Parse<Expr> {
        let operand = if self.at("when") { None } else { Some(Box::new(self.expr()?)) };
        let mut arms = Vec::new();
        while arms.is_empty() || self.at("when") {
            self.expect("when")?;
            let condition = self.expr()?;
            self.expect("then")?;
            arms.push((condition, self.expr()?));
        }
        let otherwise = self.clause("else", Self::expr)?.map(Box::new);
        self.expect("end")?;
        Ok(Expr::Case { operand, arms, otherwise })
    }

    fn cast(&mut self) -> Parse<Expr> {
        self.expect("(")?;
        let operand = Box::new(self.expr()?);
        self.expect("as")?;
        let ty = self.type_name()?;
        self.expect(")")?;
        Ok(Expr::Cast(operand, ty))
    }

    fn array(&mut self) -> Parse<Expr> {
        if self.at("(") {
            return self.subquery(SubLink::Array);
        }
        self.refuse_any(&["[ ["], "multidimensional arrays")?;
        self.expect("[")?;
        let elements = if self.at("]") { Vec::new() } else { self.list(Self::expr)? };
        self.expect("]")?;
        Ok(Expr::Array(elements))
    }

    /// What starts with a name: a column, a call, or a constant with its type before it.
    fn named(&mut self, class: Class) -> Parse<Expr> {
        if self.at_typed_constant(class) {
            let constant = self.typed_constant()?;
            return self.node(constant);
        }
        if self.at("exists (") {
            self.advance();
            return self.subquery(SubLink::Exists);
        }
        if self.at("row (") {
            self.advance();
            let fields = if self.eat("( )") { Vec::new() } else { self.parenthesized_list(Self::expr)? };
            return self.node(Expr::Row(fields));
        }
        let first = self.peek();
        let (table, name) = self.dotted_name(class)?;
        if self.at("(") {
            let special = is_special(first, table.as_ref());
            let mut call = self.call(first, table, name)?;
            if !special {
                self.call_clauses(&mut call)?;
            }
            return self.node(Expr::Call(call));
        }
        let column = self.node(Expr::Column { table, name })?;
        self.subscripts(column)
    }

    /// A call or `CAST` as the key of an index, where no clause can follow it.
    pub(super) fn index_call(&mut self) -> Parse<Expr> {
        let first = self.peek();
        let expr = if self.eat("cast") {
            self.cast()?
        } else {
            let name = self.label()?;
            Expr::Call(self.call(first, None, name)?)
        };
        self.node(expr)
    }

    fn dotted_name(&mut self, class: Class) -> Parse<(Option<Name>, Name)> {
        let first = self.peek();
        self.refuse(&[("current_schema", "function current_schema"), ("collation for", "COLLATE")])?;
        let (mut qualifier, mut name) = (None, self.label()?);
        if class == Class::FunctionName && !self.at("(") {
            return Err(self.syntax_error());
        }
        while self.eat(".") {
            self.refuse_any(&["*"], "whole-row references")?;
            let inner = self.label()?;
            if let Some(schema) = qualifier.replace(std::mem::replace(&mut name, inner)) {
                self.check_schema(first, &schema)?;
            }
        }
        if self.peek().kind == Kind::String && qualifier.is_some() {
            return Err(self.refusal_at(first, "qualified type names"));
        }
        Ok((qualifier, name))
    }

    /// A call, from its opening parenthesis.
    fn call(&mut self, first: Token, schema: Option<Name>, name: Name) -> Parse<Box<Call>> {
        let special = is_special(first, schema.as_ref());
        let mut call =
            Box::new(Call { name: self.function_name(first, schema, name, special)?, ..Call::default() });
        self.expect("(")?;
        if special {
            call.args = self.special_arguments(&mut call.name)?;
            self.expect(")")?;
            return Ok(call);
        }
        call.star = self.eat("*");
        if !call.star {
            call.distinct = self.eat("distinct");
            if call.distinct || self.eat("all") || !self.at(")") {
                call.args = self.arguments(&call.name)?;
            }
            if self.begins("order by")? {
                call.order = self.list(|parser| parser.expr().map(|it| parser.direction(it)))?;
            }
        }
        self.expect(")")?;
        Ok(call)
    }

    fn function_name(&self, first: Token, schema: Option<Name>, name: Name, special: bool) -> Parse<Name> {
        if let Some(schema) = schema {
            self.check_schema(first, &schema)?;
        }
        let feature = match name.as_str() {
            "transaction_timestamp" => return Ok("now".to_owned()),
            "coalesce" | "nullif" | "greatest" | "least" | "substring" => return Ok(name),
            "position" | "trim" if special => return Ok(name),
            _ if !special && self.is_function(&name) => return Ok(name),
            _ => format!("function {name}"),
        };
        Err(self.refusal_at(first, feature))
    }

    pub(super) fn is_function(&self, name: &str) -> bool {
        is_known_function(name) || is_set_function(name) || self.declared.has_routine(name)
    }

    /// One or more arguments of an ordinary function. Those of amcheck may have their names, if they come in order.
    pub(super) fn arguments(&mut self, function: &str) -> Parse<Vec<Expr>> {
        let names: &[&str] = match function {
            "verify_heapam" => &["relation"],
            "bt_index_check" => &["index", "heapallindexed", "checkunique"],
            "bt_index_parent_check" => &["index", "heapallindexed", "rootdescend", "checkunique"],
            _ => &[],
        };
        let mut names = names.iter();
        self.list(|parser| {
            parser.refuse_any(&["variadic"], "VARIADIC")?;
            let name = names.next();
            if parser.second().is_any(&["=>", ":="]) {
                parser.require(name.copied().as_slice(), "named arguments")?;
                parser.advance();
            }
            parser.expr()
        })
    }

    /// It may change the `function` to the one that the standard's syntax stands for.
    fn special_arguments(&mut self, function: &mut Name) -> Parse<Vec<Expr>> {
        match function.as_str() {
            "position" => {
                let wanted = self.restricted_expr()?;
                self.expect("in")?;
                *function = "strpos".into();
                Ok(vec![self.restricted_expr()?, wanted])
            }
            "trim" => {
                *function = if self.eat("leading") {
                    "ltrim"
                } else if self.eat("trailing") {
                    "rtrim"
                } else {
                    self.eat("both");
                    "btrim"
                }
                .into();
                self.eat("from");
                let mut arguments = self.list(Self::expr)?;
                arguments.splice(..0, self.clause("from", Self::expr)?);
                Ok(arguments)
            }
            "nullif" => {
                let left = self.expr()?;
                self.expect(",")?;
                Ok(vec![left, self.expr()?])
            }
            "substring" if self.at(")") => Ok(Vec::new()),
            "substring" => {
                let mut arguments = self.arguments("")?;
                if arguments.len() == 1 {
                    let length = self.clause("for", Self::expr)?;
                    arguments
                        .extend(self.clause("from", Self::expr)?.or(length.as_ref().map(|_| Expr::int(1))));
                    arguments.extend(if length.is_some() { length } else { self.clause("for", Self::expr)? });
                }
                Ok(arguments)
            }
            _ => self.list(Self::expr),
        }
    }

    fn call_clauses(&mut self, call: &mut Call) -> Parse<()> {
        if self.peek().kind == Kind::String {
            return Err(self.refusal(format!("type {}", call.name)));
        }
        self.refuse_any(&["within"], "WITHIN GROUP")?;
        if self.begins("filter ( where")? {
            call.filter = Some(self.expr()?);
            self.expect(")")?;
        }
        call.over = self.eat("over ( )");
        self.refuse_any(&["over"], "windows other than OVER ()")
    }
}
