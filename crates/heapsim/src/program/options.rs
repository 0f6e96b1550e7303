//! The options that several commands share.

use crate::psql::Reading;
use std::num::NonZeroUsize;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use crate::{BlockSize, Error, Scenario, Simulator};

/// The value of `--block-size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sizes {
    One(BlockSize),
    All,
}

impl FromStr for Sizes {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.eq_ignore_ascii_case("all") {
            return Ok(Self::All);
        }
        text.parse().map(Self::One).map_err(|_| "choose from 1k, 2k, 4k, 8k, 16k, 32k and all")
    }
}

/// Which bugs the server has.
#[derive(clap::Args)]
pub(crate) struct Bugs {
    /// A bug to plant, or a known bug not to repair; it may be given more than once. See `heapsim list faults`
    #[arg(long = "fault", value_name = "NAME")]
    faults: Vec<String>,
    /// A known bug of PostgreSQL 18.6 to repair, or all; it may be given more than once. See `heapsim list bugs`
    #[arg(long = "repair", value_name = "NAME")]
    repairs: Vec<String>,
    /// Leaves out the repairs that a search or a kept case would turn on
    #[arg(long)]
    no_repairs: bool,
}

impl Bugs {
    pub(crate) fn are_given(&self) -> bool {
        !self.faults.is_empty() || !self.repairs.is_empty() || self.no_repairs
    }

    pub(crate) fn apply_to(&self, simulator: Simulator) -> Result<Simulator, Error> {
        let simulator = self.faults.iter().try_fold(simulator, |it, name| it.fault(name))?;
        let simulator = self.repairs.iter().try_fold(simulator, |it, name| it.repair(name))?;
        Ok(if self.no_repairs { simulator.without_repairs() } else { simulator })
    }
}

#[derive(clap::Args)]
pub(crate) struct Common {
    /// The block size: 1k, 2k, 4k, 8k, 16k, 32k or all
    #[arg(long, value_name = "SIZE")]
    pub(crate) block_size: Option<Sizes>,
    /// The design to run, with +SWITCH for a variation; see `heapsim list models`
    #[arg(long, value_name = "NAME")]
    pub(crate) model: Option<String>,
    #[command(flatten)]
    bugs: Bugs,
    /// Prints one JSON object instead of text
    #[arg(long)]
    pub(crate) json: bool,
}

impl Common {
    /// `base` with these options. `--block-size all` is left to the caller.
    pub(crate) fn simulator(&self, base: &Simulator) -> Result<Simulator, Error> {
        let mut simulator = with_model(base, self.model.as_ref())?;
        if let Some(Sizes::One(size)) = self.block_size {
            simulator = simulator.block_size(size);
        }
        self.bugs.apply_to(simulator)
    }
}

impl Sizes {
    pub(crate) fn sizes(self) -> Vec<BlockSize> {
        match self {
            Self::One(size) => vec![size],
            Self::All => BlockSize::ALL.into(),
        }
    }

    /// `simulator` once, or for `all` once at each size.
    pub(crate) fn each(sizes: Option<Self>, simulator: Simulator) -> Vec<Simulator> {
        match sizes {
            Some(Self::All) => BlockSize::ALL.map(|size| simulator.clone().block_size(size)).into(),
            _ => vec![simulator],
        }
    }
}

/// `base` with the design of `--model`, if that is given.
pub(crate) fn with_model(base: &Simulator, name: Option<&String>) -> Result<Simulator, Error> {
    match name {
        Some(name) => base.clone().model_named(name),
        None => Ok(base.clone()),
    }
}

/// What a shipped scope or workload is called.
pub(crate) fn shipped_name(scenario: &Scenario) -> &str {
    scenario.name().split('.').next().unwrap_or_default()
}

/// Reads a file, or for `-` standard input.
pub(crate) fn read_scenario(path: &Path) -> Result<Scenario, Error> {
    read_scenario_as(path, Reading::default())
}

pub(crate) fn read_scenario_as(path: &Path, reading: Reading) -> Result<Scenario, Error> {
    if path == Path::new("-") {
        Scenario::from_reader_as("<stdin>", std::io::stdin(), reading)
    } else {
        Scenario::read_as(path, reading)
    }
}

/// More threads than this are surely a slip of the finger.
const MAX_JOBS: usize = 4096;

pub(crate) fn parse_time(text: &str) -> Result<Duration, String> {
    let time = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    time.ok().filter(|time| !time.is_zero()).ok_or("give a time such as 90s, 5m or 8h".into())
}

pub(crate) fn parse_jobs(text: &str) -> Result<NonZeroUsize, String> {
    let jobs = text.parse::<NonZeroUsize>().ok().filter(|jobs| jobs.get() <= MAX_JOBS);
    jobs.ok_or_else(|| format!("give a number from 1 to {MAX_JOBS}"))
}
