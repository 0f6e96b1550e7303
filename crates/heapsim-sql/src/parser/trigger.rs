//! Row triggers and their functions. Only one shape of each is modelled, so anything else is refused.

use heapsim_scenario::{Assignment, Statement, TriggerFunction};

use super::{Parse, Parser, Stop};
use crate::lexer::Kind;

const OTHER_FUNCTIONS: &str = "user-defined functions other than PL/pgSQL trigger functions";
const OTHER_BODIES: &str = "trigger functions that do more than assign to NEW and return it";

impl Parser<'_> {
    /// From after `CREATE TRIGGER`.
    pub(super) fn create_trigger(&mut self) -> Parse<Statement> {
        const OTHER_TRIGGERS: &str = "triggers other than BEFORE UPDATE .. FOR EACH ROW";
        let name = self.name()?;
        self.require(&["before update on"], OTHER_TRIGGERS)?;
        let table = self.relation_name()?;
        self.require(&["for each row", "for row"], OTHER_TRIGGERS)?;
        self.refuse_any(&["when"], "triggers with WHEN")?;
        self.expect("execute")?;
        if !self.eat("procedure") {
            self.expect("function")?;
        }
        let function = self.function_name_alone()?;
        self.require(&["( )"], "trigger arguments")?;
        Ok(Statement::CreateTrigger { name, table, function })
    }

    /// From after `CREATE [OR REPLACE] FUNCTION`.
    pub(super) fn create_function(&mut self, or_replace: bool) -> Parse<Statement> {
        let first = self.peek();
        let name = self.function_name_alone()?;
        self.require(&["( ) returns trigger"], OTHER_FUNCTIONS)?;
        let (mut language, mut volatile, mut assignments) = (false, false, None);
        while !self.at_end() {
            if !language && self.eat("language") {
                language = self.argument()?.text == "plpgsql";
                if !language {
                    return Err(self.refusal_at(first, OTHER_FUNCTIONS));
                }
            } else if !volatile && self.eat("volatile") {
                volatile = true;
            } else if assignments.is_none() && self.eat("as") {
                assignments = Some(self.function_body()?);
            } else if self.peek().kind == Kind::Word {
                return Err(self.refusal_of_word("CREATE FUNCTION with"));
            } else {
                return Err(self.refusal(OTHER_FUNCTIONS));
            }
        }
        let assignments =
            assignments.filter(|_| language).ok_or_else(|| self.refusal_at(first, OTHER_FUNCTIONS))?;
        Ok(Statement::CreateFunction(Box::new(TriggerFunction { name, or_replace, assignments })))
    }

    fn function_body(&mut self) -> Parse<Vec<Assignment>> {
        let mut token = self.peek();
        let body = self.string()?;
        let mut inner = Parser::new(&body);
        let (offset, feature) = match inner.assignments_to_new() {
            Ok(assignments) if inner.rejection.is_none() => return Ok(assignments),
            Err(Stop::Refused(refusal)) => (refusal.offset, refusal.message),
            // PL/pgSQL's grammar is wider than what was tried, so no error here is certain.
            Ok(_) | Err(Stop::Syntax(_)) => (inner.peek().start, OTHER_BODIES.to_owned()),
        };
        // Within dollar quotes the body stands in the file as it is.
        if token.text.starts_with('$') {
            token.start += (token.text.len() - body.len()) / 2 + offset;
        }
        Err(self.refusal_at(token, feature))
    }

    fn assignments_to_new(&mut self) -> Parse<Vec<Assignment>> {
        self.expect("begin")?;
        let mut assignments = Vec::new();
        while self.eat("new .") {
            let column = self.label()?;
            self.require(&[":=", "="], OTHER_BODIES)?;
            assignments.push(Assignment { column, value: self.expr()? });
            self.expect(";")?;
        }
        self.expect("return new ; end")?;
        self.eat(";");
        if self.peek().kind == Kind::End { Ok(assignments) } else { Err(self.syntax_error()) }
    }

    /// Takes one of the phrases, or refuses `feature`.
    fn require(&mut self, phrases: &[&str], feature: &str) -> Parse<()> {
        if self.eat_any(phrases) { Ok(()) } else { Err(self.refusal(feature)) }
    }
}
