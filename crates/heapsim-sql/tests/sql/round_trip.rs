//! What is printed reads back as the same syntax.

use heapsim_scenario::{
    Blocker, Launch, Query, Script, ScriptItem, Select, SelectItem, Session, Spec, Statement, Step,
};
use proptest::collection::vec;
use proptest::option::of as maybe;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::generate::statement::{copy, statement};
use crate::generate::{expr::expr, name, text};

fn script() -> impl Strategy<Value = Script> {
    let query = vec(prop_oneof![9 => statement(), 1 => copy()], 1..3);
    let item = prop_oneof![
        8 => query.prop_map(|statements| ScriptItem::Query(statements.into())),
        // Between the words of a command, a pasted space is read as a plain one.
        1 => text().prop_map(|text| ScriptItem::Echo(text.replace('\u{A0}', " "))),
        1 => any::<bool>().prop_map(ScriptItem::Expanded),
    ];
    vec(item, 0..4).prop_map(|items| Script { items })
}

fn spec() -> impl Strategy<Value = Spec> {
    let query = vec(statement(), 0..2).prop_map(Query::from).boxed();
    let step = (name(), query.clone()).prop_map(|(name, query)| Step { name, query });
    let session = (name(), maybe(query.clone()), vec(step, 1..3), maybe(query.clone()))
        .prop_map(|(name, setup, steps, teardown)| Session { name, setup, steps, teardown });
    let order = vec((any::<Index>(), vec((any::<Index>(), maybe(0..9_u32)), 0..3)), 1..9);
    (vec(query.clone(), 0..2), maybe(query), vec(session, 1..3), vec(order, 0..3)).prop_map(
        |(setup, teardown, sessions, orders)| {
            let mut spec = Spec { setup, teardown, sessions, permutations: Vec::new() };
            for (number, step) in spec.sessions.iter_mut().flat_map(|it| &mut it.steps).enumerate().skip(1) {
                step.name += &format!("_{number}_unique");
            }
            spec.permutations = orders.iter().map(|order| permutation(&spec, order)).collect();
            spec
        },
    )
}

/// A step's choice, and its markers' choices of another launch and a count of notices.
type LaunchChoices = (Index, Vec<(Index, Option<u32>)>);

fn permutation(spec: &Spec, order: &[LaunchChoices]) -> Vec<Launch> {
    let ids: Vec<_> = spec.step_ids().collect();
    let steps: Vec<_> = order.iter().map(|(choice, _)| *choice.get(&ids)).collect();
    let launches = steps.iter().zip(order).map(|(&step, (_, markers))| {
        let blockers = markers.iter().map(|(choice, notices)| match (*choice.get(&steps), notices) {
            (other, _) if other.session == step.session => Blocker::Once,
            (other, None) => Blocker::Step(other),
            (other, Some(count)) => Blocker::Notices(other, *count),
        });
        Launch { step, blockers: blockers.collect() }
    });
    launches.collect()
}

proptest! {
    #[test]
    fn expressions_keep_their_shape(expr in expr(7)) {
        let select = Select { items: vec![SelectItem::Expr(expr, None)], ..Select::default() };
        let statement = Statement::Select(Box::new(select));
        prop_assert_eq!(crate::statements(&statement.to_string()), [statement]);
    }

    #[test]
    fn scripts_read_back(script in script()) {
        let text = script.to_string();
        let mut read = heapsim_sql::read_script(&text).map_err(|error| TestCaseError::fail(format!("{error}\n{text}")))?;
        for item in &mut read.items {
            if let ScriptItem::Query(query) = item {
                query.origin = None;
            }
        }
        prop_assert!(read == script, "{text}\nwas read as\n{read}");
    }

    #[test]
    fn specs_read_back(spec in spec()) {
        let text = spec.to_string();
        prop_assert!(heapsim_sql::looks_like_spec(&text));
        let mut read = heapsim_sql::read_spec(&text).map_err(|error| TestCaseError::fail(format!("{error}\n{text}")))?;
        let of_sessions = read.sessions.iter_mut().flat_map(|it| {
            it.steps.iter_mut().map(|step| &mut step.query).chain(&mut it.setup).chain(&mut it.teardown)
        });
        for query in of_sessions.chain(&mut read.setup).chain(&mut read.teardown) {
            query.origin = None;
        }
        prop_assert!(read == spec, "{text}\nwas read as\n{read}");
    }
}
