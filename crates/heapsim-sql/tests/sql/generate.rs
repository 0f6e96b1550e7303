//! Strategies for syntax trees, in the form in which the parser gives them.

pub(crate) mod expr;
pub(crate) mod statement;

use heapsim_scenario::Name;
use proptest::prelude::*;
use proptest::sample::select;

/// Plain names, key words of every class, and names that need quotes.
pub(crate) fn name() -> BoxedStrategy<Name> {
    const KEYWORDS: &str = "select from user order left join int values between set if next all not \
        nulls first filter over savepoint double operator exclude local public at e u time year";
    prop_oneof![
        4 => "[a-d]",
        2 => select(KEYWORDS.split_whitespace().collect::<Vec<_>>()).prop_map(str::to_owned),
        1 => "[aZ_1$é日 \"'.;{}\\\\\u{A0}-]{1,6}",
    ]
    .boxed()
}

/// Strings full of what the lexer and psql treat specially.
pub(crate) fn text() -> BoxedStrategy<String> {
    "[aN '\"\\\\;:$.(){}\n\t\u{A0}é/*-]{0,8}".boxed()
}
