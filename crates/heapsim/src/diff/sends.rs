//! A scenario as a flat list of queries, each for one connection.

use heapsim_scenario::{Name, Query, Script, ScriptItem, Session, Spec, Statement, Step, StepId};
use heapsim_search::{Case, Move, Until, with_names};

#[derive(Clone, Debug)]
pub(super) struct Send {
    pub(super) connection: usize,
    pub(super) query: Query,
}

pub(super) fn of_script(script: &Script) -> Vec<Send> {
    let queries = script
        .items
        .iter()
        .filter_map(|item| if let ScriptItem::Query(query) = item { Some(query) } else { None });
    queries.map(|query| Send { connection: 0, query: query.clone() }).collect()
}

/// One permutation with its setup and teardown. Connection 0 is the control connection.
pub(super) fn of_spec(spec: &Spec, order: impl IntoIterator<Item = StepId>) -> Vec<Send> {
    let blocks = |block: fn(&Session) -> &Option<Query>| {
        spec.sessions
            .iter()
            .zip(1..)
            .filter_map(move |(session, connection)| Some((connection, block(session).as_ref()?)))
    };
    let setup = spec.setup.iter().map(|query| (0, query)).chain(blocks(|it| &it.setup));
    let steps = order.into_iter().map(|id| (id.session + 1, &spec.step(id).query));
    let teardown = blocks(|it| &it.teardown).chain(spec.teardown.iter().map(|query| (0, query)));
    setup
        .chain(steps)
        .chain(teardown)
        .map(|(connection, query)| Send { connection, query: query.clone() })
        .collect()
}

/// A case with a session for each connection, for the shrinker.
pub(super) fn to_case(sends: &[Send]) -> Case {
    let (mut connections, mut sessions, mut moves) = (Vec::new(), Vec::<Session>::new(), Vec::new());
    for send in sends {
        let session = connections.iter().position(|it| *it == send.connection).unwrap_or_else(|| {
            connections.push(send.connection);
            sessions.push(Session::default());
            sessions.len() - 1
        });
        moves.push(Move { step: StepId { session, step: sessions[session].steps.len() }, until: Until::End });
        sessions[session].steps.push(Step { name: Name::new(), query: send.query.clone() });
    }
    let spec = Spec { sessions, ..Spec::default() };
    Case { schedule: Some(moves), ..Case::new(spec) }
}

/// The ending for a file's name, and its text: a script if one connection does it all, and otherwise a spec.
pub(super) fn to_text(sends: &[Send]) -> (&'static str, String) {
    if sends.iter().any(|send| send.connection != sends[0].connection) {
        return ("spec", with_names(to_case(sends)).spec.to_string());
    }
    let item = |send: &Send| ScriptItem::Query(Query { origin: None, ..send.query.clone() });
    ("sql", Script { items: sends.iter().map(item).collect() }.to_string())
}

pub(super) fn need_standby(sends: &[Send]) -> bool {
    sends.iter().any(|it| it.query.statements.iter().any(Statement::needs_wal))
}
