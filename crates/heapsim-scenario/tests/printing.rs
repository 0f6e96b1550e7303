//! Printing, checked on a script and a spec that PostgreSQL 18.6 runs without error.

use heapsim_scenario::ScriptItem;

#[test]
fn a_script_prints_as_it_was_written() {
    let text = include_str!("printed.sql");
    let mut script = heapsim_sql::read_script(text).unwrap();
    for item in &mut script.items {
        if let ScriptItem::Query(query) = item {
            query.origin = None;
        }
    }
    script.to_string().lines().zip(text.lines()).for_each(|(printed, written)| assert_eq!(printed, written));
    assert_eq!(script.to_string(), text);
}

#[test]
fn a_spec_prints_as_it_was_written() {
    let text = include_str!("printed.spec");
    let mut spec = heapsim_sql::read_spec(text).unwrap();
    let steps = spec.sessions.iter_mut().flat_map(|session| &mut session.steps).map(|step| &mut step.query);
    spec.setup.iter_mut().chain(steps).for_each(|query| query.origin = None);
    assert_eq!(spec.to_string(), text);
}
