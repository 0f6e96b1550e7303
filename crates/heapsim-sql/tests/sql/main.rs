//! Tests of reading and printing, through the public interface. They share one binary to link only once.

mod files;
mod generate;
mod limits;
mod output;
mod refusals;
mod round_trip;
mod specs;
mod statements;

use heapsim_scenario::{Query, ScriptItem};

/// The queries of a script that must be accepted.
fn queries(script: &str) -> Vec<Query> {
    let items = heapsim_sql::read_script(script).unwrap_or_else(|error| panic!("{script}: {error}")).items;
    items
        .into_iter()
        .filter_map(|item| if let ScriptItem::Query(query) = item { Some(query) } else { None })
        .collect()
}

/// A script's statements, whichever queries they are in.
fn statements(script: &str) -> Vec<heapsim_scenario::Statement> {
    queries(script).iter().flat_map(|query| query.statements.to_vec()).collect()
}

/// The message with which a script is refused.
fn refusal(script: &str) -> String {
    match heapsim_sql::read_script(script) {
        Ok(script) => panic!("accepted: {script:?}"),
        Err(error) => error.to_string(),
    }
}
