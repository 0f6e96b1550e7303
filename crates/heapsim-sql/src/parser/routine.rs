//! Functions, procedures and `DO`, apart from PL/pgSQL itself.

use heapsim_scenario::{
    Assignment, Block, Command, Expr, Mention, Name, ObjectKind, PlAction, PlStatement, Precedence,
    ResultColumn, Routine, RoutineBody, RoutineInput, RoutineKind, Select, Statement, Target,
    TriggerFunction, Type, Volatility, is_known_function, is_set_function,
};

use super::cursor::Parser;
use super::{Parse, Stop};
use crate::lexer::{Kind, Token};

/// The function as a list of assignments to `NEW`, if it is a trigger function that has no more.
fn as_assignments(routine: &Routine) -> Option<Vec<Assignment>> {
    let RoutineBody::PlPgSql(Block { declarations, body, handlers }, Precedence::Neither) = &routine.body
    else {
        return None;
    };
    let (last, before) = body.split_last()?;
    let is_simple = routine.kind == RoutineKind::Trigger
        && routine.volatility == Volatility::Volatile
        && declarations.is_empty()
        && handlers.is_empty();
    let assignment = |it: &PlStatement| match &it.action {
        PlAction::Assign(Target { record: Some(record), name }, value) if record == "new" => {
            let mut is_plain = !Statement::Select(Select::of_values([value.clone()]).into()).runs_others();
            value.walk(&mut |it| is_plain &= !matches!(it, Mention::Expr(Expr::Column { table: None, .. })));
            is_plain.then(|| Assignment { column: name.clone(), value: value.clone() })
        }
        _ => None,
    };
    (is_simple && last.action == PlAction::Return(Some(Expr::column("new"))))
        .then(|| before.iter().map(assignment).collect())?
}

fn new_routine(name: Name, kind: RoutineKind) -> Routine {
    let (inputs, outputs, volatility, is_strict) = Default::default();
    Routine {
        name,
        kind,
        inputs,
        outputs,
        ty: Type::Void,
        volatility,
        is_strict,
        body: RoutineBody::Sql(Vec::new()),
    }
}

impl<'a> Parser<'a> {
    /// From after `CREATE [OR REPLACE]`.
    pub(super) fn create_routine(&mut self, or_replace: bool) -> Parse<Statement> {
        let kind =
            if self.advance().is("procedure") { RoutineKind::Procedure } else { RoutineKind::Function };
        let first = self.peek();
        let mut routine = new_routine(self.function_name_alone()?, kind);
        if !self.eat("( )") {
            self.parenthesized_list(|parser| parser.parameter(&mut routine))?;
        }
        self.result_type(&mut routine)?;
        if routine.kind != RoutineKind::Trigger
            && (is_known_function(&routine.name) || is_set_function(&routine.name))
        {
            return Err(self.refusal_at(
                first,
                format!("a function that has the name of the built-in {}", routine.name),
            ));
        }
        if kind == RoutineKind::Procedure && !routine.outputs.is_empty() {
            return Err(self.refusal_at(first, "a procedure with output parameters"));
        }
        self.routine_options(&mut routine, None)?;
        Ok(match as_assignments(&routine) {
            Some(assignments) => Statement::CreateFunction(
                TriggerFunction { name: routine.name, or_replace, assignments }.into(),
            ),
            None => self.utility(Command::CreateRoutine { routine: routine.into(), or_replace }),
        })
    }

    fn parameter(&mut self, routine: &mut Routine) -> Parse<()> {
        self.refuse_any(&["variadic"], "VARIADIC")?;
        let mode = |parser: &mut Self| {
            [("in out", (true, true)), ("inout", (true, true)), ("in", (true, false)), ("out", (false, true))]
                .into_iter()
                .find(|it| parser.eat(it.0))
                .map(|it| it.1)
        };
        let before = mode(self);
        let is_type_alone = self.second().is_any(&[
            ",",
            ")",
            "(",
            "[",
            "=",
            "default",
            "precision",
            "varying",
            "with",
            "without",
            ".",
        ]);
        let name = (!is_type_alone).then(|| self.label()).transpose()?;
        let (is_input, is_output) = before.or_else(|| mode(self)).unwrap_or((true, false));
        let ty = self.variable_type()?.base();
        let default = self.eat_any(&["default", "="]).then(|| self.expr()).transpose()?;
        if is_output {
            routine.outputs.push(ResultColumn {
                name: name.clone().unwrap_or(format!("column{}", routine.outputs.len() + 1)),
                ty,
            });
        }
        routine.inputs.extend(is_input.then_some(RoutineInput { name, ty, default }));
        Ok(())
    }

    pub(super) fn variable_type(&mut self) -> Parse<Type> {
        if self.second().is_any(&["%", "."]) && !self.at("pg_catalog") {
            return Err(self.refusal("%TYPE and %ROWTYPE"));
        }
        if self.eat("record") { Ok(Type::Record) } else { self.type_name() }
    }

    fn result_type(&mut self, routine: &mut Routine) -> Parse<()> {
        let first = self.peek();
        if self.eat("returns table") {
            routine.kind = RoutineKind::SetFunction;
            routine.outputs = self.parenthesized_list(|parser| {
                Ok(ResultColumn { name: parser.label()?, ty: parser.variable_type()?.base() })
            })?;
        } else if self.eat("returns trigger") {
            (routine.kind, routine.ty) = (RoutineKind::Trigger, Type::Record);
            return Ok(());
        } else if !self.at("returns null") && self.eat("returns") {
            if self.eat("setof") {
                routine.kind = RoutineKind::SetFunction;
            }
            routine.ty = self.variable_type()?.base();
        }
        match &routine.outputs[..] {
            [] if routine.ty == Type::Record => {
                return Err(self.refusal_at(first, "a function that returns a record of unknown columns"));
            }
            [] => {}
            [only] => routine.ty = only.ty,
            _ => routine.ty = Type::Record,
        }
        Ok(())
    }

    fn routine_options(&mut self, routine: &mut Routine, mut language: Option<String>) -> Parse<()> {
        let (first, mut code) = (self.peek(), None);
        while !self.at_end() {
            if self.eat("language") {
                language = Some(self.argument()?.text.to_ascii_lowercase());
            } else if self.eat("as") || self.peek().kind == Kind::String {
                code = Some((self.peek(), self.string()?));
            } else if self.eat("return") {
                routine.body =
                    RoutineBody::Sql(vec![Statement::Select(Select::of_values([self.expr()?]).into())]);
                return Ok(());
            } else if self.eat("immutable") {
                routine.volatility = Volatility::Immutable;
            } else if self.eat("stable") {
                routine.volatility = Volatility::Stable;
            } else if self.eat_any(&["strict", "returns null on null input"]) {
                routine.is_strict = true;
            } else if self.eat_any(&["cost", "rows"]) {
                self.argument()?;
            } else if !self.eat_any(&[
                "volatile",
                "called on null input",
                "parallel safe",
                "parallel unsafe",
                "parallel restricted",
                "security definer",
                "security invoker",
                "leakproof",
            ]) {
                return Err(if self.peek().kind == Kind::Word {
                    self.refusal_of_word("a function with")
                } else {
                    self.refusal("a function in C")
                });
            }
        }
        routine.body = match (language.as_deref(), code) {
            (Some("sql"), Some((token, text))) => self.body(token, &text, Parser::sql_body)?,
            (Some("plpgsql"), Some((token, text))) => self.body(token, &text, Parser::plpgsql)?,
            _ => return Err(self.refusal_at(first, "functions in other languages than SQL and PL/pgSQL")),
        };
        Ok(())
    }

    /// Parses the `text` that the string `token` holds. A mistake in it is refused, since its grammar is wider than what is tried.
    fn body<'b>(
        &self,
        mut token: Token,
        text: &'b str,
        parse: fn(&mut Parser<'b>) -> Parse<RoutineBody>,
    ) -> Parse<RoutineBody>
    where
        'a: 'b,
    {
        if self.is_in_body {
            return Err(self.refusal_at(token, "a function or DO inside another, except through EXECUTE"));
        }
        let mut inner = Parser::new(text, self.declared);
        inner.is_in_body = true;
        let (offset, feature) = match (parse(&mut inner), inner.rejection.take()) {
            (Ok(body), None) => return Ok(body),
            (Err(Stop::Refused(refusal)), _) => (refusal.offset, refusal.message),
            (_, Some(rejection)) => {
                (rejection.caret.unwrap_or(0), format!("this in a function: {}", rejection.error))
            }
            (Err(Stop::Syntax(rejection)), _) => {
                (rejection.caret.unwrap_or(0), format!("this in a function: {}", rejection.error))
            }
        };
        // Within dollar quotes the body stands in the file as it is.
        if token.text.starts_with('$') {
            token.start += (token.text.len() - text.len()) / 2 + offset;
        }
        Err(self.refusal_at(token, feature))
    }

    fn sql_body(&mut self) -> Parse<RoutineBody> {
        let statements = self.statements()?;
        if statements.iter().any(|it| it.copy_format.is_some()) {
            return Err(self.refusal("COPY in a function"));
        }
        Ok(RoutineBody::Sql(statements.into_iter().map(|it| it.statement).collect()))
    }

    pub(super) fn do_block(&mut self) -> Parse<Statement> {
        let mut routine = new_routine(Name::new(), RoutineKind::Procedure);
        self.routine_options(&mut routine, Some("plpgsql".into()))?;
        Ok(self.utility(Command::Do(routine.into())))
    }

    pub(super) fn call_statement(&mut self) -> Parse<Statement> {
        let (first, name) = (self.peek(), self.function_name_alone()?);
        if !self.declared.has_routine(&name) {
            return Err(self.refusal_at(first, format!("procedure {name}")));
        }
        let args = self.plain_arguments(&name)?;
        Ok(self.utility(Command::Call(name, args)))
    }

    /// A routine's name, with the types of its inputs if they are given.
    pub(super) fn routine_signature(&mut self) -> Parse<(Name, Option<Vec<Type>>)> {
        let mut routine = new_routine(self.function_name_alone()?, RoutineKind::Function);
        let has_list = self.at("(");
        if has_list && !self.eat("( )") {
            self.parenthesized_list(|parser| parser.parameter(&mut routine))?;
        }
        Ok((routine.name.clone(), has_list.then(|| routine.input_types())))
    }

    pub(super) fn drop_routines(&mut self) -> Parse<Statement> {
        let (if_exists, routines, cascade) =
            (self.eat("if exists"), self.list(Self::routine_signature)?, self.cascade());
        if routines.iter().all(|it| it.1.as_ref().is_none_or(Vec::is_empty)) {
            return Ok(Statement::Drop {
                kind: ObjectKind::Function,
                names: routines.into_iter().map(|it| it.0).collect(),
                if_exists,
                cascade,
            });
        }
        Ok(self.utility(Command::DropRoutines { routines, if_exists, cascade }))
    }
}
