//! Turning a generated case into a spec that someone could have written.

use heapsim_scenario::{Extension, IndexMethod, Launch, ObjectKind, Query, Statement};

use super::simplify::edit_statements;
use crate::Case;

/// Ends the sessions' transactions and drops the tables, so that the spec can be run twice on one server.
pub(super) fn add_teardown(case: &mut Case) {
    for session in &mut case.spec.sessions {
        let statements = session.steps.iter().flat_map(|step| step.query.statements.iter());
        let last = statements
            .rev()
            .find(|it| matches!(it, Statement::Begin(_) | Statement::Commit | Statement::Rollback));
        session.teardown =
            matches!(last, Some(Statement::Begin(_))).then(|| Query::from([Statement::Rollback]));
    }
    let statements = case.spec.setup.iter().flat_map(|query| query.statements.iter());
    let names: Vec<_> = statements
        .filter_map(|it| if let Statement::CreateTable(table) = it { Some(table.name.clone()) } else { None })
        .collect();
    if !names.is_empty() {
        case.spec.teardown = Some(Query::from([Statement::Drop {
            kind: ObjectKind::Table,
            names,
            if_exists: false,
            cascade: false,
        }]));
    }
}

/// A GiST index on a plain type needs an extension on a real server.
pub(super) fn add_extensions(case: &mut Case) {
    let mut has_gist = false;
    edit_statements(&mut case.clone(), |statements| {
        has_gist |= statements
            .iter()
            .any(|it| matches!(it, Statement::CreateIndex(it) if it.method == IndexMethod::Gist));
    });
    if has_gist {
        let create = Statement::CreateExtension { extension: Extension::BtreeGist, if_not_exists: true };
        case.spec.setup.insert(0, Query::from([create]));
    }
}

pub(super) fn add_permutation(case: &mut Case) {
    case.spec.permutations =
        vec![case.launch_order().into_iter().map(|step| Launch { step, blockers: Vec::new() }).collect()];
}

/// Names the sessions `a`, `b` and so on, and each step after its session and its command.
pub(super) fn add_names(case: &mut Case) {
    for (session, letter) in case.spec.sessions.iter_mut().zip('a'..='z') {
        session.name = letter.into();
        let verb = |query: &Query| {
            query.to_string().chars().take_while(char::is_ascii_alphabetic).collect::<String>().to_lowercase()
        };
        let verbs: Vec<_> = session.steps.iter().map(|step| verb(&step.query)).collect();
        for (at, step) in session.steps.iter_mut().enumerate() {
            let earlier = verbs[..at].iter().filter(|it| **it == verbs[at]).count();
            step.name = if earlier == 0 {
                format!("{letter}_{}", verbs[at])
            } else {
                format!("{letter}_{}{}", verbs[at], earlier + 1)
            };
        }
    }
}
