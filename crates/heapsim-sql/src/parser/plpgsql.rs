//! PL/pgSQL.

use heapsim_scenario::{
    Block, Declaration, Embedded, Expr, Handler, Iteration, Name, PlAction, PlStatement, Precedence, Raise,
    RaiseLevel, RoutineBody, SqlError, SqlReader, SqlResult, Statement, Target, is_parameter, sqlstate_of,
};

use super::cursor::{Parser, ends_statement};
use super::{Parse, Stop, parse_query};
use crate::declared::Declared;
use crate::lexer::{Kind, Token};

/// Reads the text of an `EXECUTE`.
fn read_statements(text: &str) -> SqlResult<Vec<Statement>> {
    let parsed =
        parse_query(text, &Declared::anything()).map_err(|refusal| SqlError::unsupported(refusal.message))?;
    if parsed.iter().any(|it| it.copy_format.is_some()) {
        return Err(SqlError::unsupported("COPY in a function"));
    }
    Ok(parsed.into_iter().map(|it| it.statement).collect())
}

/// The pieces of the format of a `RAISE`.
fn split_format(format: &str) -> Vec<String> {
    let (mut pieces, mut letters) = (vec![String::new()], format.chars().peekable());
    while let Some(letter) = letters.next() {
        match letter {
            '%' if letters.next_if_eq(&'%').is_none() => pieces.push(String::new()),
            _ => pieces.last_mut().expect("there is one").push(letter),
        }
    }
    pieces
}

impl Parser<'_> {
    pub(super) fn plpgsql(&mut self) -> Parse<RoutineBody> {
        let settings = [
            ("# variable_conflict use_column", Precedence::Column),
            ("# variable_conflict use_variable", Precedence::Variable),
        ];
        let precedence =
            settings.into_iter().find(|it| self.eat(it.0)).map_or(Precedence::Neither, |it| it.1);
        self.eat("# variable_conflict error");
        let (line, label) = (self.line(), self.block_label()?);
        let block = self.block()?;
        self.eat(";");
        if self.peek().kind != Kind::End {
            return Err(self.syntax_error());
        }
        let labelled = |block| Block {
            body: vec![PlStatement { line, action: PlAction::Block(label.clone(), block) }],
            ..Block::default()
        };
        Ok(RoutineBody::PlPgSql(if label.is_some() { labelled(block) } else { block }, precedence))
    }

    fn line(&mut self) -> u32 {
        let ((from, before), to) = (self.counted_lines, self.peek().start);
        self.counted_lines = (to, before + self.text[from..to].matches('\n').count() as u32);
        self.counted_lines.1 + 1
    }

    fn block_label(&mut self) -> Parse<Option<Name>> {
        self.clause("<<", |parser| parser.label().and_then(|label| parser.expect(">>").map(|()| label)))
    }

    /// `END`, some `words`, and perhaps a label.
    fn end(&mut self, words: &str) -> Parse<()> {
        self.expect(words)?;
        if self.at_name() { self.label().map(drop) } else { Ok(()) }
    }

    fn block(&mut self) -> Parse<Block> {
        let mut block = Block::default();
        while self.eat("declare") {
            while !self.peek().is_any(&["begin", "declare"]) {
                block.declarations.push(self.declaration()?);
            }
        }
        self.expect("begin")?;
        block.body = self.pl_statements()?;
        if self.eat("exception") {
            while self.eat("when") {
                block.handlers.push(self.handler()?);
            }
        }
        self.end("end").map(|()| block)
    }

    fn declaration(&mut self) -> Parse<Declaration> {
        let name = self.label()?;
        self.refuse(&[("alias", "ALIAS"), ("cursor", "cursors in PL/pgSQL")])?;
        self.eat("constant");
        let ty = self.variable_type()?;
        self.refuse_any(&["not", "collate"], "NOT NULL and COLLATE on a variable")?;
        let initial = self.eat_any(&[":=", "=", "default"]).then(|| self.expr()).transpose()?;
        self.expect(";").map(|()| Declaration { name, ty, initial })
    }

    /// A condition's name, or `SQLSTATE` and its code.
    fn condition(&mut self) -> Parse<String> {
        let first = self.peek();
        let name = if self.eat("sqlstate") { self.string()? } else { self.label()? };
        sqlstate_of(&name).ok_or_else(|| self.refusal_at(first, format!("the condition {name}")))?;
        Ok(name)
    }

    fn handler(&mut self) -> Parse<Handler> {
        let mut sqlstates = Vec::new();
        if !self.eat("others") {
            while sqlstates.is_empty() || self.eat("or") {
                sqlstates.extend(sqlstate_of(&self.condition()?).map(str::to_owned));
            }
        }
        self.expect("then")?;
        Ok(Handler { sqlstates, body: self.pl_statements()? })
    }

    fn pl_statements(&mut self) -> Parse<Vec<PlStatement>> {
        self.nested(|parser| {
            let mut statements = Vec::new();
            while !parser.peek().is_any(&["end", "else", "elsif", "elseif", "when", "exception"]) {
                let (label, line) = (parser.block_label()?, parser.line());
                statements.push(PlStatement { line, action: parser.pl_action(label)? });
                parser.expect(";")?;
            }
            Ok(statements)
        })
    }

    fn pl_action(&mut self, label: Option<Name>) -> Parse<PlAction> {
        let (first, is_field) = (self.peek(), self.second().is("."));
        if self.second().is_any(&[":=", "="]) || is_field {
            let target = self.target()?;
            self.require(&[":=", "="], "assignment to an element")?;
            return Ok(PlAction::Assign(target, self.expr()?));
        }
        self.refuse_any(&["open", "fetch", "move", "close"], "cursors in PL/pgSQL")?;
        self.refuse_any(&["commit", "rollback"], "transaction control in PL/pgSQL")?;
        self.refuse_any(&["get stacked"], "GET STACKED DIAGNOSTICS")?;
        let word = first.text.to_ascii_lowercase();
        match word.as_str() {
            "declare" | "begin" => Ok(PlAction::Block(label, self.block()?)),
            "loop" | "while" | "for" | "foreach" => {
                let iteration = self.iteration()?;
                self.expect("loop")?;
                let body = self.pl_statements()?;
                self.end("end loop").map(|()| PlAction::Loop { label, iteration, body })
            }
            "if" | "case" => self.conditional(),
            "perform" => {
                let (statement, text, _) = self.embedded(";", false)?;
                let Statement::Select(query) = statement else {
                    return Err(self.refusal_at(first, "this PERFORM"));
                };
                Ok(PlAction::Perform(query, text))
            }
            "exit" | "continue" | "return" | "raise" | "assert" | "execute" | "get" | "null" => {
                self.advance();
                self.keyword_action(&word)
            }
            _ => {
                let (statement, text, (into, is_strict)) = self.embedded(";", true)?;
                Ok(PlAction::Sql { sql: Embedded::Static(statement.into(), text), into, is_strict })
            }
        }
    }

    fn optional_expr(&mut self) -> Parse<Option<Expr>> {
        (!self.at(";")).then(|| self.expr()).transpose()
    }

    /// A statement that starts with this `word`, from after it.
    fn keyword_action(&mut self, word: &str) -> Parse<PlAction> {
        Ok(match word {
            "exit" | "continue" => {
                let label = self.at_name().then(|| self.label()).transpose()?;
                PlAction::Exit {
                    continues: word == "continue",
                    label,
                    when: self.clause("when", Self::expr)?,
                }
            }
            "return" if self.eat("next") => PlAction::ReturnNext(self.optional_expr()?),
            "return" if self.eat("query") => PlAction::ReturnQuery(self.rows(";")?),
            "return" => PlAction::Return(self.optional_expr()?),
            "raise" if self.at(";") => PlAction::Reraise,
            "raise" => PlAction::Raise(self.raise()?),
            "assert" => PlAction::Assert(self.expr()?, self.clause(",", Self::expr)?),
            "execute" => {
                let (text, before) = (self.expr()?, self.clause("into", Self::targets_of_into)?);
                let sql = self.dynamic(text)?;
                let (into, is_strict) =
                    self.clause("into", Self::targets_of_into)?.or(before).unwrap_or_default();
                PlAction::Sql { sql, into, is_strict }
            }
            "get" => {
                self.eat("current");
                self.expect("diagnostics")?;
                let target = self.target()?;
                self.require(&[":= row_count", "= row_count"], "diagnostics other than ROW_COUNT")?;
                PlAction::RowCount(target)
            }
            _ => PlAction::Nothing,
        })
    }

    fn target(&mut self) -> Parse<Target> {
        let first = if is_parameter(self.peek().text) { self.advance().text.into() } else { self.label()? };
        Ok(if self.eat(".") {
            Target { record: Some(first), name: self.label()? }
        } else {
            Target { record: None, name: first }
        })
    }

    /// From after `INTO`: the targets, and whether it says `STRICT`.
    fn targets_of_into(&mut self) -> Parse<(Vec<Target>, bool)> {
        let is_strict = self.eat("strict");
        Ok((self.list(Self::target)?, is_strict))
    }

    fn dynamic(&mut self, text: Expr) -> Parse<Embedded> {
        let values = self.clause("using", |parser| parser.list(Self::expr))?.unwrap_or_default();
        Ok(Embedded::Dynamic(text, values, SqlReader(read_statements)))
    }

    /// A query or an `EXECUTE`, up to the word that ends it.
    fn rows(&mut self, end: &str) -> Parse<Embedded> {
        if self.eat("execute") {
            let text = self.expr()?;
            return self.dynamic(text);
        }
        self.embedded(end, false).map(|(statement, text, _)| Embedded::Static(statement.into(), text))
    }

    /// The SQL statement that runs up to `end`, with its text. As in PostgreSQL, spaces stand for the `INTO` that it may have.
    fn embedded(
        &mut self,
        end: &str,
        may_have_into: bool,
    ) -> Parse<(Statement, String, (Vec<Target>, bool))> {
        let (first, mut previous, mut into) = (self.peek(), self.peek(), None);
        while !self.at(end) && !self.at_end() {
            let token = self.advance();
            if may_have_into && token.is("into") && !previous.is("insert") {
                into = Some((
                    self.targets_of_into()?,
                    token.start - first.start..self.peek().start - first.start,
                ));
            }
            previous = token;
        }
        let mut text = self.text[first.start..self.peek().start].to_owned();
        let (into, blank) = into.unwrap_or_default();
        text.replace_range(blank.clone(), &" ".repeat(blank.len()));
        text.truncate(text.trim_end().len());
        let start = first.start + usize::from(first.is("perform"));
        if first.is("perform") {
            text.replace_range(.."perform".len(), "SELECT");
        }
        let mut inner = Parser::new(&text, self.declared);
        inner.is_in_body = true;
        let (offset, feature) = match inner.statements() {
            Ok(mut parsed) if parsed.len() == 1 && parsed[0].copy_format.is_none() => {
                return Ok((parsed.swap_remove(0).statement, text.clone(), into));
            }
            Ok(_) => (0, "this statement in a function".into()),
            Err(Stop::Refused(refusal)) => (refusal.offset, refusal.message),
            Err(Stop::Syntax(it)) => (it.caret.unwrap_or(0), format!("this in a function: {}", it.error)),
        };
        Err(self.refusal_at(Token { start: start + offset, ..first }, feature))
    }

    /// What comes before `LOOP`.
    fn iteration(&mut self) -> Parse<Iteration> {
        if self.eat("foreach") {
            let target = self.target()?;
            self.require(&["in array"], "FOREACH with SLICE")?;
            return Ok(Iteration::Elements(target, self.expr()?));
        }
        if !self.eat("for") {
            return self.clause("while", Self::expr).map(Iteration::While);
        }
        let mut targets = self.list(Self::target)?;
        self.expect("in")?;
        let mut ahead = std::iter::successors(Some(self.peek()), |it| Some(self.after(*it)))
            .take_while(|it| !it.is("loop") && !ends_statement(*it));
        if !ahead.any(|it| it.is("..")) {
            return Ok(Iteration::Rows(targets, self.rows("loop")?));
        }
        let (reverse, from) = (self.eat("reverse"), self.expr()?);
        self.expect("..")?;
        Ok(Iteration::Integers {
            variable: targets.swap_remove(0).name,
            reverse,
            from,
            to: self.expr()?,
            by: self.clause("by", Self::expr)?,
        })
    }

    /// `IF` or `CASE`.
    fn conditional(&mut self) -> Parse<PlAction> {
        let is_case = self.eat("case");
        let operand = (is_case && !self.at("when")).then(|| self.expr()).transpose()?;
        let mut arms = Vec::new();
        while self.eat_any(if is_case {
            &["when"]
        } else if arms.is_empty() {
            &["if"]
        } else {
            &["elsif", "elseif"]
        }) {
            let condition = match &operand {
                Some(operand) => {
                    Expr::In { operand: operand.clone().into(), negated: false, list: self.list(Self::expr)? }
                }
                None => self.expr()?,
            };
            self.expect("then")?;
            arms.push((condition, self.pl_statements()?));
        }
        let not_found = Raise {
            level: RaiseLevel::Exception,
            format: vec!["case not found".into()],
            args: Vec::new(),
            condition: Some("20000".into()),
            options: vec![("hint".into(), Expr::text("CASE statement is missing ELSE part."))],
        };
        let failure = is_case.then(|| PlStatement { line: self.line(), action: PlAction::Raise(not_found) });
        let otherwise = self.clause("else", Self::pl_statements)?.unwrap_or(failure.into_iter().collect());
        self.expect(if is_case { "end case" } else { "end if" }).map(|()| PlAction::If(arms, otherwise))
    }

    fn raise(&mut self) -> Parse<Raise> {
        use RaiseLevel::{Exception, Info, Log, Notice, Warning};
        let levels = [
            ("debug", Log),
            ("log", Log),
            ("info", Info),
            ("notice", Notice),
            ("warning", Warning),
            ("exception", Exception),
        ];
        let level = levels.into_iter().find(|it| self.eat(it.0)).map_or(Exception, |it| it.1);
        let (first, mut raise) = (
            self.peek(),
            Raise { level, format: Vec::new(), args: Vec::new(), condition: None, options: Vec::new() },
        );
        if first.kind == Kind::String {
            raise.format = split_format(&self.string()?);
            raise.args = self.clause(",", |parser| parser.list(Self::expr))?.unwrap_or_default();
            if raise.args.len() + 1 != raise.format.len() {
                return Err(self.refusal_at(first, "a RAISE with too few or too many parameters"));
            }
        } else if !self.at("using") {
            raise.condition = Some(self.condition()?);
        }
        let option = |parser: &mut Self| {
            if !parser.peek().is_any(&["message", "detail", "hint", "errcode"]) {
                return Err(parser.refusal_of_word("RAISE with"));
            }
            let name = parser.label()?;
            parser.require(&["=", ":="], "this option of RAISE")?;
            Ok((name, parser.expr()?))
        };
        raise.options = self.clause("using", |parser| parser.list(option))?.unwrap_or_default();
        Ok(raise)
    }
}
