//! Running a race until it goes wrong, and making a finding of that.

use std::time::Instant;

use super::{Outcome, SHRINK_TIME, Worker};
use crate::Error;
use crate::header::Header;
use crate::patch::ServerFinding;
use crate::patch::problem::{Halt, Problem, Witness};
use crate::patch::race::Race;

/// How often a kept race is run before it is said to hold.
pub(in crate::patch) const REPLAYS: usize = 30;
/// A smaller race is taken only if it goes wrong twice, each time within so many runs. So [`REPLAYS`] are enough for it.
const SHRINK_RUNS: usize = 2;

impl Worker<'_> {
    /// The first problem that `is_wanted` in so many runs.
    pub(in crate::patch) fn race(
        &mut self,
        race: &Race,
        runs: usize,
        is_wanted: &dyn Fn(&Problem) -> bool,
    ) -> Result<Option<Problem>, Error> {
        for _ in 0..runs {
            let rig = self.take_rig(false)?;
            let mut ending = race.run(&rig, &self.inspection, &mut self.statements);
            self.keep_rig(rig, &mut ending);
            if let Err(Halt::Found(problem)) = ending
                && is_wanted(&problem)
            {
                return Ok(Some(*problem));
            }
        }
        Ok(None)
    }

    fn shrink_race(
        &mut self,
        (mut race, mut problem): (Race, Problem),
        is_stopped: &dyn Fn() -> bool,
    ) -> Result<(Race, Problem), Error> {
        let (started, wanted, mut rejected) = (Instant::now(), problem.clone(), 0);
        while started.elapsed() < SHRINK_TIME && !is_stopped() {
            let Some(smaller) = race.smaller().nth(rejected) else { break };
            let mut again = || self.race(&smaller, SHRINK_RUNS, &|it| it.is_like(&wanted));
            let twice = if again()?.is_some() { again()? } else { None };
            match twice {
                Some(found) => (race, problem) = (smaller, found),
                None => rejected += 1,
            }
        }
        Ok((race, problem))
    }

    pub(in crate::patch) fn describe_race(&self, race: &Race, problem: Problem, name: &str) -> ServerFinding {
        let header = Header { block_size: Some(self.build.block_size), ..Header::default() };
        let case = race.keep(&format!("server-{}-{name}", problem.invariant), header);
        ServerFinding {
            problem,
            case,
            known_bug: None,
            lookalikes: Vec::new(),
            repeats: true,
            is_in_baseline: None,
        }
    }

    /// [`Self::check`] for a race.
    pub(in crate::patch) fn check_race(
        &mut self,
        race: &Race,
        name: &str,
        is_new: &dyn Fn(&Problem) -> bool,
        is_stopped: &dyn Fn() -> bool,
    ) -> Result<Outcome, Error> {
        let Some(problem) = self.race(race, 1, &|_| true)? else { return Ok(Outcome::Holds) };
        if !is_new(&problem) {
            return Ok(Outcome::Repeated);
        }
        // A hang takes too long for each attempt.
        let (race, problem) = match problem.witness {
            Witness::Hang => (race.clone(), problem),
            _ => self.shrink_race((race.clone(), problem), is_stopped)?,
        };
        Ok(Outcome::Found(Box::new(self.describe_race(&race, problem, name))))
    }
}
