//! Finds the offset in a query's text of an error's [`Position`].
//!
//! The parser's own errors are placed exactly. Any other is placed at the first token that has the right spelling
//! and, judged by its neighbours, the right part in the statement.

use heapsim_scenario::{Position, SqlError, Statement};

use crate::declared::Declared;
use crate::lexer::{self, Kind, Token};
use crate::{literal, parser};

pub(super) fn locate(text: &str, error: &SqlError) -> Option<usize> {
    let position = error.position.as_ref()?;
    let spelling = match position {
        Position::Rejection => return locate_rejection(text, error),
        Position::Column { name, .. } => name,
        Position::Relation(spelling)
        | Position::RepeatedColumn(spelling)
        | Position::Qualifier(spelling)
        | Position::Function(spelling)
        | Position::Operator(spelling)
        | Position::String(spelling)
        | Position::Token(spelling) => spelling,
    };
    let tokens: Vec<Token> = lexer::tokens(text).collect();
    let candidates: Vec<usize> =
        (0..tokens.len()).filter(|&index| spells(&tokens[index], spelling)).collect();
    let earlier_mentions = usize::from(matches!(position, Position::RepeatedColumn(_)));
    let likely =
        candidates.iter().filter(|&&index| plays_part(&tokens, index, position)).nth(earlier_mentions);
    let mut index = *likely.or(candidates.first())?;
    // A qualified name is pointed at from its start.
    while index >= 2 && tokens[index - 1].is(".") {
        index -= 2;
    }
    Some(tokens[index].start)
}

fn locate_rejection(text: &str, error: &SqlError) -> Option<usize> {
    let raises_it =
        |statement: &Statement| matches!(statement, Statement::Rejected { error: it, .. } if it == error);
    parser::parse_query(text, &Declared::anything())
        .ok()?
        .iter()
        .find(|parsed| raises_it(&parsed.statement))?
        .caret
}

fn spells(token: &Token, spelling: &str) -> bool {
    match token.kind {
        Kind::Word => token.is(spelling) || literal::name(token) == spelling,
        Kind::QuotedName => literal::name(token) == spelling,
        Kind::String => literal::string(token.text).as_deref() == Some(spelling),
        _ => token.text == spelling || (token.text, spelling) == ("!=", "<>"),
    }
}

/// Whether the token at `index` plays the part that `position` names.
fn plays_part(tokens: &[Token], index: usize, position: &Position) -> bool {
    let follows = |words: &[&str]| index > 0 && tokens[index - 1].is_any(words);
    let precedes = |word: &str| tokens.get(index + 1).is_some_and(|next| next.is(word));
    let string = tokens[index].kind == Kind::String;
    let relation = follows(&["from", "into", "update", "table", "only"]);
    match position {
        Position::Relation(_) => relation || string,
        Position::Column { table: Some(table), .. } => {
            index >= 2 && follows(&["."]) && spells(&tokens[index - 2], table)
        }
        Position::Column { table: None, .. } | Position::RepeatedColumn(_) => {
            !(string || relation || follows(&["as"]) || precedes("(") || precedes("."))
        }
        Position::Qualifier(_) => precedes("."),
        Position::Function(_) => precedes("("),
        // An assignment's `=` and a wildcard are not operators.
        Position::Operator(_) => {
            !follows(&["(", ",", ".", "select"]) && (index < 2 || !tokens[index - 2].is("set"))
        }
        Position::String(_) => string,
        Position::Token(_) | Position::Rejection => !string,
    }
}
