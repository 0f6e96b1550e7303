//! Making both sides run a query by the same plan.

use std::time::Instant;

use heapsim_engine::Status;
use heapsim_scenario::Query;

use super::{GRACE, Lockstep, Rest, Stop, model_answer};
use crate::diff::connection::Answer;
use crate::diff::plans;
use crate::diff::schedule::backend;
use crate::diff::wakings::Candidate;
use crate::real::Send;

/// What is done about the planners' choices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::diff) enum Plans {
    AsChosen,
    /// Each query is explained on both sides first, and runs as chosen.
    Explained,
    /// It runs as a sequential scan if the EXPLAINs differ.
    AlignedIfDifferent,
    /// It runs as a sequential scan unless the EXPLAINs agree. An EXPLAIN that would have to wait is not made.
    Aligned,
}

impl Lockstep<'_> {
    /// The server's EXPLAIN and the model's, unless making them would take a wait or fail.
    fn explain(&mut self, lane: usize, explain: &Query) -> Result<Explained, Stop> {
        let mut explained = self.candidates.clone();
        for Candidate { sim, .. } in &mut explained {
            sim.submit(backend(lane), explain, None);
            if sim.step(backend(lane), None).is_err() || sim.world().status(backend(lane)) != Status::Idle {
                return Ok(Explained::Unknown);
            }
            if model_answer(sim.world(), lane).error.is_some() {
                return Ok(Explained::Fails);
            }
        }
        self.candidates = explained;
        if self.lanes[lane].is_enlisted {
            self.server.watcher.arm(self.lanes[lane].connection.pid, None)?;
        }
        self.send_to_server(lane, explain)?;
        let mut moved_at = Instant::now();
        while !self.has_answered(lane)? {
            match self.rest_of(lane)? {
                Some(rest @ Rest::Waits(_)) if moved_at.elapsed() > GRACE => {
                    return Err(self
                        .client_difference(self.world(), lane, &rest)
                        .expect("the model's has ended")
                        .into());
                }
                Some(_) => {}
                None => moved_at = Instant::now(),
            }
        }
        let (server, model) = self.end_query(lane);
        Ok(Explained::Both(server, model))
    }

    /// Whether both sides would run a query in the same way, if that can be asked without waiting.
    fn plans_agree(&mut self, send: &Send, explain: &Query) -> Result<Option<bool>, Stop> {
        let (server, model) = match self.explain(send.connection, explain)? {
            Explained::Unknown => return Ok(None),
            Explained::Fails => return Ok(Some(true)),
            Explained::Both(server, model) => (server, model),
        };
        let difference = plans::difference(self.world(), &send.query, &server, &model);
        let agree = difference.is_none();
        self.run.plan_difference = self.run.plan_difference.take().or(difference);
        Ok(Some(agree))
    }

    /// Makes both sides choose the same plan as far as the mode asks, and says whether the query is to be sent.
    fn align(&mut self, send: &Send) -> Result<bool, Stop> {
        let (lane, explain) =
            (send.connection, plans::explain(&send.query).filter(|_| self.mode.plans != Plans::AsChosen));
        let is_forced = match (&explain, self.mode.plans) {
            (_, Plans::Aligned) if plans::has_hidden_plans(self.world(), &send.query) => true,
            (None, _) => false,
            (Some(explain), mode) => matches!(
                (self.plans_agree(send, explain)?, mode),
                (Some(false), Plans::AlignedIfDifferent) | (Some(false) | None, Plans::Aligned)
            ),
        };
        if !is_forced {
            return Ok(true);
        }
        let (force, restore) = plans::force_sequential(self.world(), backend(lane));
        self.send_aside(lane, &force)?;
        self.lanes[lane].restore = Some(restore);
        let agree = explain.map_or(Ok(None), |it| self.plans_agree(send, &it))? != Some(false);
        *(if agree { &mut self.totals.replanned } else { &mut self.totals.skipped }) += 1;
        Ok(agree)
    }

    /// Readies a connection for one of the scenario's queries, and says whether that is to be sent.
    pub(super) fn prepare(&mut self, send: &Send) -> Result<bool, Stop> {
        if let Some(restore) = self.lanes[send.connection].restore.take() {
            self.send_aside(send.connection, &restore)?;
        }
        let is_sent = self.align(send)?;
        self.totals.statements += u64::from(is_sent);
        Ok(is_sent)
    }
}

enum Explained {
    /// The EXPLAIN would have to wait, or is not modelled.
    Unknown,
    /// The query will fail in the same way as its EXPLAIN, before any plan matters.
    Fails,
    Both(Answer, Answer),
}
