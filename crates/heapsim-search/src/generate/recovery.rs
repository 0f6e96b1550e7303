//! The sessions that crash the primary, and those that run a standby and read from it.

use heapsim_scenario::{Name, Query, ServerCall, Session, Statement, Step};

use super::schema::{Schema, TABLE};
use super::session::{generate_parked_reader, generate_reader};
use super::style::Servers;
use crate::Choices;

fn query(calls: impl IntoIterator<Item = ServerCall>) -> Query {
    calls.into_iter().map(Statement::Server).collect::<Vec<_>>().into()
}

fn step(calls: impl IntoIterator<Item = ServerCall>) -> Step {
    Step { name: Name::new(), query: query(calls) }
}

/// Writes some pages and not others, as the background writer might, and now and then crashes.
fn operator(schema: &Schema, steps: u32, choices: &mut dyn Choices) -> Session {
    let write = |choices: &mut dyn Choices| {
        let index = schema.some_index(choices).and_then(|it| it.name.clone());
        let relation = index.filter(|_| choices.one_in(3)).unwrap_or(TABLE.into());
        match choices.below(8) {
            0..=2 => ServerCall::WriteMap(TABLE.into()),
            3 | 4 => ServerCall::WritePages(relation, None),
            5 | 6 => ServerCall::WritePages(relation, Some(choices.scaled(8) - 1)),
            _ => ServerCall::FlushWal,
        }
    };
    let mut list = Vec::new();
    for _ in 0..choices.scaled(4) {
        for _ in 0..choices.scaled(2 + steps / 6) {
            list.push(step([if choices.one_in(5) { ServerCall::Checkpoint } else { write(choices) }]));
        }
        list.push(step([ServerCall::Crash]));
    }
    let setup = choices.one_in(3).then(|| query([ServerCall::FullPageWrites(true), ServerCall::Checkpoint]));
    Session { setup, steps: list, ..Session::default() }
}

/// Replays now and then. With `feedback`, the connection to the primary may also break and come back.
fn startup(schema: &Schema, steps: u32, choices: &mut dyn Choices) -> Session {
    // Without feedback, a reader that stays for long is nearly always cancelled.
    let mut feedback = if schema.style.parked_readers > 0 { !choices.one_in(6) } else { choices.one_in(3) };
    let (has_slot, flickers) =
        (schema.is_catalog, choices.one_in(if schema.style.parked_readers > 0 { 8 } else { 2 }));
    let first = [
        Some(ServerCall::Replay),
        feedback.then_some(ServerCall::Feedback(true)),
        has_slot.then_some(ServerCall::CreateSlot),
    ];
    let mut list = Vec::new();
    for _ in 0..2 + steps / choices.pick(&[2, 4, 8]) {
        list.push(if flickers && choices.one_in(2) {
            feedback = !feedback;
            step([ServerCall::Feedback(feedback)])
        } else if has_slot && choices.one_in(4) {
            step([ServerCall::ReadSlot])
        } else {
            // What has not been flushed does not reach the standby.
            step((!choices.one_in(4)).then_some(ServerCall::FlushWal).into_iter().chain([ServerCall::Replay]))
        });
    }
    Session { setup: Some(query(first.into_iter().flatten())), steps: list, ..Session::default() }
}

pub(super) fn add_sessions(
    schema: &mut Schema,
    sessions: &mut Vec<Session>,
    steps: u32,
    choices: &mut dyn Choices,
) {
    if schema.style.servers == Servers::Standby {
        let mut readers: Vec<_> =
            (0..schema.style.parked_readers).map(|_| generate_parked_reader(schema, choices)).collect();
        if readers.is_empty() {
            readers.extend((0..choices.between(1, 2)).map(|_| generate_reader(schema, choices)));
        }
        for reader in &mut readers {
            let settings = reader.setup.iter().flat_map(|it| it.statements.iter().cloned());
            reader.setup = Some(
                [Statement::Server(ServerCall::UseStandby)]
                    .into_iter()
                    .chain(settings)
                    .collect::<Vec<_>>()
                    .into(),
            );
        }
        // Some standbys are never far behind a VACUUM.
        for session in sessions.iter_mut().filter(|_| !choices.one_in(3)) {
            let is_vacuum = |it: &Step| matches!(*it.query.statements, [Statement::Vacuum(_)]);
            let followed = |it: Step| {
                let next = is_vacuum(&it).then(|| step([ServerCall::FlushWal, ServerCall::Replay]));
                [Some(it), next]
            };
            session.steps = session.steps.drain(..).flat_map(followed).flatten().collect();
        }
        sessions.append(&mut readers);
        sessions.push(startup(schema, steps, choices));
    }
    if schema.style.servers == Servers::Crashing
        || (schema.style.servers == Servers::Standby && choices.one_in(8))
    {
        sessions.push(operator(schema, steps, choices));
    }
}
