//! Finds the place in a query's text that an error points at.
//!
//! Statements carry no positions, so that generated and parsed ones are equal. The parser's own errors are
//! placed exactly, by parsing again. Any other names a token, and where the text has that token more than
//! once, the message hints at which is meant.

use heapsim_scenario::{SqlError, Statement};

use crate::lexer::{self, Kind, Token};
use crate::{literal, parser};

pub(super) fn locate(text: &str, error: &SqlError) -> Option<usize> {
    let near = error.near.as_deref()?;
    let raises_it =
        |statement: &Statement| matches!(statement, Statement::Rejected { error: it, .. } if it == error);
    let statements = parser::parse_query(text).unwrap_or_default();
    if let Some(parsed) = statements.iter().find(|parsed| raises_it(&parsed.statement)) {
        return parsed.caret;
    }

    let tokens: Vec<Token> = lexer::tokens(text).collect();
    let candidates: Vec<usize> = (0..tokens.len()).filter(|&index| spells(&tokens[index], near)).collect();
    let mut likely = candidates.iter().filter(|&&index| suits(&tokens, index, &error.message));
    let index = if error.message.ends_with("more than once") { likely.nth(1) } else { likely.next() };
    let mut index = *index.or(candidates.first())?;
    // A qualified name is pointed at from its start.
    while index >= 2 && tokens[index - 1].is(".") {
        index -= 2;
    }
    Some(tokens[index].start)
}

fn spells(token: &Token, near: &str) -> bool {
    match token.kind {
        Kind::Word => token.is(near) || literal::name(token) == near,
        Kind::QuotedName => literal::name(token) == near,
        Kind::String => literal::string(token.text).as_deref() == Some(near),
        _ => token.text == near || (token.text, near) == ("!=", "<>"),
    }
}

/// Whether the token at `index` plays the part that the message speaks of.
fn suits(tokens: &[Token], index: usize, message: &str) -> bool {
    let follows = |words: &[&str]| index > 0 && tokens[index - 1].is_any(words);
    let precedes = |word: &str| tokens.get(index + 1).is_some_and(|next| next.is(word));
    let string = tokens[index].kind == Kind::String;
    let relation = follows(&["from", "into", "update", "table", "only"]);
    match message.split(' ').next().unwrap_or_default() {
        "relation" => relation || string,
        "function" | "aggregate" | "window" => precedes("("),
        "column" => !(string || relation || follows(&["as"]) || precedes("(") || precedes(".")),
        _ if message.contains("FROM-clause") => precedes("."),
        "invalid" | "malformed" => string,
        // An assignment's `=` and a wildcard are not operators.
        "operator" => !follows(&["(", ",", ".", "select"]) && (index < 2 || !tokens[index - 2].is("set")),
        _ => true,
    }
}
