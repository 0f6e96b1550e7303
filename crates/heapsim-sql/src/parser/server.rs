//! The procedures in the schema `heapsim`.

use heapsim_scenario::{Expr, Literal, ServerCall, Statement};

use super::{Parse, Parser};

impl Parser<'_> {
    /// From after `CALL heapsim.`
    pub(super) fn server_call(&mut self) -> Parse<Statement> {
        let (first, name) = (self.peek(), self.label()?);
        let args = if self.eat("( )") { Vec::new() } else { self.parenthesized_list(Self::expr)? };
        let literal = |arg| if let Expr::Literal(it) = arg { it } else { Literal::Null };
        Ok(Statement::Server(match (name.as_str(), &args.into_iter().map(literal).collect::<Vec<_>>()[..]) {
            ("flush_wal", []) => ServerCall::FlushWal,
            ("write_page", [Literal::Text(name), Literal::Int(block)])
                if let Ok(block) = u32::try_from(*block) =>
            {
                ServerCall::WritePages(name.clone(), Some(block))
            }
            ("write_pages", [Literal::Text(name)]) => ServerCall::WritePages(name.clone(), None),
            ("write_map", [Literal::Text(name)]) => ServerCall::WriteMap(name.clone()),
            ("full_page_writes", [Literal::Bool(on)]) => ServerCall::FullPageWrites(*on),
            ("crash", []) => ServerCall::Crash,
            ("use_standby", []) => ServerCall::UseStandby,
            ("replay", []) => ServerCall::Replay,
            ("feedback", [Literal::Bool(on)]) => ServerCall::Feedback(*on),
            ("create_slot", []) => ServerCall::CreateSlot,
            ("read_slot", []) => ServerCall::ReadSlot,
            _ => {
                let known = "flush_wal(), write_page('t', 0), write_pages('t'), write_map('t'), full_page_writes(true), crash(), \
                             use_standby(), replay(), feedback(true), create_slot() and read_slot()";
                return Err(self.refusal_at(first, format!("this call of heapsim.{name}; there are {known}")));
            }
        }))
    }
}
