//! The operands of expressions: constants, columns, calls and the forms that key words introduce.

use heapsim_scenario::{Call, Expr, Literal, Name, is_known_function};

use super::expr::Depth;
use super::names::class_of;
use super::select::is_table_function;
use super::{Parse, Parser};
use crate::keywords::Class;
use crate::lexer::{Kind, Token};
use crate::literal;

/// Functions that are called without parentheses.
const VALUE_FUNCTIONS: [&str; 10] = [
    "current_catalog",
    "current_date",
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

impl Parser<'_> {
    pub(super) fn primary(&mut self) -> Parse<Expr> {
        if self.at("(") {
            let inner = self.parenthesized()?;
            return self.subscripts(inner);
        }
        let expr = match self.peek().kind {
            Kind::Number => self.number().map(Expr::Literal),
            Kind::String => self.string().map(Expr::text),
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

    fn subscripts(&mut self, mut expr: Expr) -> Parse<Expr> {
        while self.eat("[") {
            self.refuse_any(&[":"], "array slices")?;
            let index = self.expr()?;
            self.refuse_any(&[":"], "array slices")?;
            self.expect("]")?;
            expr = self.node(Expr::Subscript(Box::new(expr), Box::new(index)))?;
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
            "localtimestamp" => Expr::call(word, Vec::new()),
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
        self.refuse(&[("(", "subqueries"), ("[ [", "multidimensional arrays")])?;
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
        self.depth = Depth::default();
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
            call.args = self.special_arguments(&call.name)?;
            self.expect(")")?;
            return Ok(call);
        }
        call.star = self.eat("*");
        if !call.star {
            call.distinct = self.eat("distinct");
            if call.distinct || self.eat("all") || !self.at(")") {
                call.args = self.arguments()?;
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
            "exists" => "subqueries".to_owned(),
            "row" => "row constructors".to_owned(),
            "coalesce" | "nullif" | "greatest" | "least" | "substring" if is_known_function(&name) => {
                return Ok(name);
            }
            _ if is_known_function(&name) && !special => return Ok(name),
            _ if is_table_function(&name) => format!("function {name} outside FROM"),
            _ => format!("function {name}"),
        };
        Err(self.refusal_at(first, feature))
    }

    /// One or more arguments of an ordinary function.
    pub(super) fn arguments(&mut self) -> Parse<Vec<Expr>> {
        let arguments = self.list(|parser| {
            parser.refuse_any(&["variadic"], "VARIADIC")?;
            if parser.second().is_any(&["=>", ":="]) {
                return Err(parser.refusal("named arguments"));
            }
            parser.expr()
        })?;
        self.refuse_any(&["order"], "ORDER BY within an aggregate")?;
        Ok(arguments)
    }

    fn special_arguments(&mut self, function: &str) -> Parse<Vec<Expr>> {
        match function {
            "nullif" => {
                let left = self.expr()?;
                self.expect(",")?;
                Ok(vec![left, self.expr()?])
            }
            "substring" if self.at(")") => Ok(Vec::new()),
            "substring" => {
                let mut arguments = self.arguments()?;
                if arguments.len() == 1 {
                    self.refuse_any(&["for"], "substring with FOR before FROM")?;
                    arguments.extend(self.clause("from", Self::expr)?);
                    arguments.extend(self.clause("for", Self::expr)?);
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
