//! A scenario whose sessions run freely, side by side, each repeating its steps.
//!
//! That reaches windows that have no pause point: all of a stock build's, and those in a patch's own code. No oracle can follow it.
//! Instead its writes are such that each query's answer stays the same, and each btree that it builds is checked at once.

mod draw;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use heapsim_check::Invariant;
use heapsim_scenario::{IndexMethod, Launch, Query, Spec, Statement, StepId};
use postgres::Client;

use super::inspect::{Depth, Inspection};
use super::link::PATIENCE;
use super::problem::{Halt, Judged, Witness};
use super::rig::Rig;
use super::wire::{self, Cells};
use crate::Scenario;
use crate::header::Header;
use crate::scenario::Body;

/// How long the sessions run.
const DURATION: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub(super) struct Race(Spec);

/// What the sessions of one run share.
struct Track {
    inspection: Inspection,
    /// Each query, with its answer before anything was written.
    answers: Vec<(Statement, Vec<Cells>)>,
    ends: Instant,
    has_problem: AtomicBool,
    statements: AtomicU64,
}

fn sorted_rows(client: &mut Client, statement: &Statement) -> Result<Vec<Cells>, postgres::Error> {
    let mut rows = wire::query(client, &statement.to_string())?.rows;
    rows.sort();
    Ok(rows)
}

fn show(rows: &[Cells]) -> String {
    let line =
        |row: &Cells| row.iter().map(|it| it.as_deref().unwrap_or("null")).collect::<Vec<_>>().join(", ");
    match rows {
        [row] => format!("({})", line(row)),
        _ => format!("{} rows", rows.len()),
    }
}

impl Track {
    fn run_statement(&self, client: &mut Client, statement: &Statement) -> Result<Judged, postgres::Error> {
        self.statements.fetch_add(1, Relaxed);
        let rows = sorted_rows(client, statement)?;
        if let Some((_, right)) = self.answers.iter().find(|it| it.0 == *statement && it.1 != rows) {
            let message =
                format!("a query gave {} during a race, and {} before it", show(&rows), show(right));
            return Ok(Err(Halt::found(Invariant::Answer, Witness::Race, message)));
        }
        match statement {
            Statement::CreateIndex(index)
                if let (Some(name), IndexMethod::Btree) = (&index.name, index.method) =>
            {
                self.inspection.check_new_btree(client, name)
            }
            _ => Ok(Ok(())),
        }
    }

    /// An ordinary error, such as a deadlock, only ends the step.
    fn run_step(&self, client: &mut Client, step: &Query) -> Judged {
        for statement in step.statements.iter() {
            match self.run_statement(client, statement) {
                Ok(verdict) => verdict.map_err(|it| it.in_statement(statement))?,
                Err(error) if error.as_db_error().is_some_and(|it| Halt::of_report(it).is_none()) => {
                    return Ok(client.batch_execute("ROLLBACK")?);
                }
                Err(error) => return Err(Halt::from(error).in_statement(statement)),
            }
        }
        Ok(())
    }

    fn run_session(&self, client: &mut Client, steps: &[Query]) -> Judged {
        let goes_on = |_: &_| Instant::now() < self.ends && !self.has_problem.load(Relaxed);
        let verdict = steps.iter().cycle().take_while(goes_on).try_for_each(|it| self.run_step(client, it));
        self.has_problem.fetch_or(verdict.is_err(), Relaxed);
        // Others may be waiting for its locks.
        let ended = client.batch_execute("ROLLBACK");
        verdict.and(ended.map_err(Halt::from))
    }
}

impl Race {
    /// The race that a kept case is, if it is one.
    pub(super) fn of(case: &Scenario) -> Option<Self> {
        match (&case.body, &case.header) {
            (Body::Spec(spec), Some(header)) if header.is_race => Some(Self(spec.clone())),
            _ => None,
        }
    }

    /// It as a kept case, which the model runs one session after another.
    pub(super) fn keep(&self, name: &str, header: Header) -> Scenario {
        let order = self.0.step_ids().map(|step| Launch { step, blockers: Vec::new() }).collect();
        Scenario::kept(
            name,
            &Header { is_race: true, ..header },
            &Spec { permutations: vec![order], ..self.0.clone() },
        )
    }

    /// The races that lack one session, and then those that lack one step.
    pub(super) fn smaller(&self) -> impl Iterator<Item = Self> {
        let without = |is_doomed: &dyn Fn(StepId) -> bool| {
            let mut spec = self.0.clone();
            for (session, it) in spec.sessions.iter_mut().enumerate() {
                let kept =
                    it.steps.drain(..).enumerate().filter(|&(step, _)| !is_doomed(StepId { session, step }));
                it.steps = kept.map(|it| it.1).collect();
            }
            spec.sessions.retain(|it| !it.steps.is_empty());
            Self(spec)
        };
        let sessions = (0..self.0.sessions.len()).map(move |session| without(&|it| it.session == session));
        let steps = self.0.step_ids().filter(|it| self.0.sessions[it.session].steps.len() > 1);
        sessions
            .chain(steps.map(move |step| without(&|it| it == step)))
            .filter(|it| !it.0.sessions.is_empty())
    }

    /// Runs it in an empty database, and adds to the count of `statements`.
    pub(super) fn run(&self, rig: &Rig, inspection: &Inspection, statements: &mut u64) -> Judged {
        let control = rig.connect_freely()?;
        self.0.setup.iter().try_for_each(|it| control.execute(it.to_string()))?;
        let steps = self.0.step_ids().flat_map(|it| self.0.step(it).query.statements.iter());
        let queries: Vec<_> = steps.filter(|it| matches!(it, Statement::Select(_))).cloned().collect();
        let answers = control.call(move |client| {
            queries.into_iter().map(|it| Ok((it.clone(), sorted_rows(client, &it)?))).collect()
        })?;

        let links: Vec<_> = self.0.sessions.iter().map(|_| rig.connect_freely()).collect::<Result<_, _>>()?;
        for (link, session) in links.iter().zip(&self.0.sessions) {
            session.setup.iter().try_for_each(|it| link.execute(it.to_string()))?;
        }
        let (has_problem, count) = Default::default();
        let (ends, inspection) = (Instant::now() + DURATION, inspection.clone());
        let track = Arc::new(Track { inspection, answers, ends, has_problem, statements: count });
        let running = links.iter().zip(&self.0.sessions).map(|(link, session)| {
            let (track, steps): (_, Vec<_>) =
                (track.clone(), session.steps.iter().map(|it| it.query.clone()).collect());
            link.start(move |client| track.run_session(client, &steps))
        });
        for result in running.collect::<Vec<_>>() {
            result.recv_timeout(DURATION + PATIENCE).unwrap_or_else(|_| Err(Halt::hang()))?;
        }
        links.iter().try_for_each(|it| it.check_notices())?;
        *statements += track.statements.load(Relaxed);

        control.call(move |client| {
            track.inspection.run(client, Depth::Full)?;
            track.answers.iter().try_for_each(|(query, _)| track.run_statement(client, query)?)
        })
    }
}
