//! The `# heapsim:` comment lines that make a spec a kept case. docs/cases.md has the format.

use std::fmt::Write;

use heapsim_check::Invariant;
use heapsim_engine::{Bug, Point, Rules};
use heapsim_page::{BlockSize, TransactionId};
use heapsim_scenario::{Spec, StepId};
use heapsim_search::{Case, Move, Until};

use crate::Error;
use crate::designs::Designs;
use crate::names::{find_bug, unknown};
use crate::simulator::{HEAPSIM, normal_xid};

/// The version that is written. Every earlier one is still read.
const FORMAT: u32 = 2;
/// Format 1 has no `repair` lines. Its cases run with these bugs repaired, unless they name one as a fault.
const REPAIRS_OF_FORMAT_1: [Bug; 8] = [
    Bug::GistIosNoInterlock,
    Bug::StandbyIosNoPinScan,
    Bug::StandbyUsesNewerIndex,
    Bug::HotChainFollowsLocker,
    Bug::UpdateInheritsEndedLocker,
    Bug::BrinSummarySkipsHotUpdated,
    Bug::BtreeScanEndsEarly,
    Bug::BtreeLeftLinkReturns,
];
/// The limit that `vacuum_defer_cleanup_age` had.
const MAX_CLEANUP_DELAY: u32 = 1_000_000;

const TAG: &str = "heapsim:";

/// How a case was found, and how to run it again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) model: Option<String>,
    pub(crate) faults: Vec<String>,
    pub(crate) repairs: Vec<Bug>,
    pub(crate) block_size: Option<BlockSize>,
    pub(crate) next_xid: Option<TransactionId>,
    pub(crate) cleanup_delay: Option<u32>,
    pub(crate) seed: Option<u64>,
    /// The invariant that it breaks, if any.
    pub(crate) expected: Option<Invariant>,
    pub(crate) moves: Vec<Move>,
    /// Whether on a real server its sessions run freely, again and again.
    pub(crate) is_race: bool,
}

/// The header lines of `text`, each with its number and without its tag.
fn tagged_lines<'a>(text: &'a str, comment: &'a str) -> impl Iterator<Item = (u32, &'a str)> {
    let lines = (1..).zip(text.lines().map(str::trim));
    // Only the comments at the top count: further down, such a line could be inside a string.
    let top = lines.take_while(move |(_, line)| line.is_empty() || line.starts_with(comment));
    top.filter_map(move |(number, line)| {
        Some((number, line.strip_prefix(comment)?.trim().strip_prefix(TAG)?))
    })
}

fn number<T: std::str::FromStr>(word: &str) -> Result<T, String> {
    word.parse().map_err(|_| format!("\"{word}\" is not a number in range"))
}

fn step_named(spec: Option<&Spec>, name: &str) -> Result<StepId, String> {
    let spec = spec.ok_or("only a spec can have a schedule")?;
    spec.step_ids()
        .find(|id| spec.step(*id).name == name)
        .ok_or_else(|| format!("there is no step \"{name}\""))
}

fn set_once<T>(field: &mut Option<T>, key: &str, value: T) -> Result<(), String> {
    field.replace(value).map_or(Ok(()), |_| Err(format!("\"{key}\" is given twice")))
}

impl Header {
    /// The header that runs `case` again by these rules.
    pub(crate) fn of(rules: &Rules, case: &Case) -> Self {
        Self {
            model: Some(rules.model_name()),
            faults: rules.fault_names().into_iter().map(Into::into).collect(),
            repairs: rules.repairs.clone(),
            block_size: Some(case.block_size),
            next_xid: Some(case.first_xid),
            cleanup_delay: Some(case.cleanup_delay).filter(|age| *age > 0),
            moves: case.schedule.clone().unwrap_or_default(),
            ..Self::default()
        }
    }

    /// Reads the header of a spec, or without one of a script. Returns `None` if there is none.
    pub(crate) fn read(file: &str, text: &str, spec: Option<&Spec>) -> Result<Option<Self>, Error> {
        let mut header = None;
        for (line, content) in tagged_lines(text, if spec.is_some() { "#" } else { "--" }) {
            let words: Vec<_> = content.split_whitespace().collect();
            let outcome = match (&mut header, &words[..]) {
                (None, ["format", version]) => number::<u32>(version).and_then(|version| {
                    let repairs = if version == 1 { REPAIRS_OF_FORMAT_1.into() } else { Vec::new() };
                    header = Some(Self { repairs, ..Self::default() });
                    let refusal = || {
                        format!("this case has format {version}; this heapsim reads formats 1 to {FORMAT}")
                    };
                    (1..=FORMAT).contains(&version).then_some(()).ok_or_else(refusal)
                }),
                (None, _) => Err(format!("a case's first header line is \"{TAG} format {FORMAT}\"")),
                (Some(header), words) => header.read_line(words, spec),
            };
            outcome.map_err(|message| Error::at(file, Some(line), message))?;
        }
        Ok(header)
    }

    fn read_line(&mut self, words: &[&str], spec: Option<&Spec>) -> Result<(), String> {
        let (name, until) = match *words {
            [key @ "model", name] => return set_once(&mut self.model, key, name.into()),
            ["fault", name] => {
                // A user's design has faults that only a simulator with that design can look up.
                let shipped = Designs::default();
                if self.model.as_deref().is_none_or(|model| shipped.find(model).is_ok()) {
                    shipped.find_fault(name, None, HEAPSIM)?;
                }
                self.faults.push(name.into());
                return Ok(());
            }
            ["repair", name] => return find_bug(name).map(|bug| self.repairs.push(bug)),
            [key @ "block-size", size] => {
                return set_once(
                    &mut self.block_size,
                    key,
                    size.parse::<BlockSize>().map_err(|error| error.to_string())?,
                );
            }
            [key @ "next-xid", xid] => return set_once(&mut self.next_xid, key, normal_xid(number(xid)?)?),
            [key @ "cleanup-delay", age] => {
                let age = number(age).ok().filter(|age| *age <= MAX_CLEANUP_DELAY);
                let age = age.ok_or(format!("a cleanup delay is a number from 0 to {MAX_CLEANUP_DELAY}"))?;
                return set_once(&mut self.cleanup_delay, key, age);
            }
            [key @ "seed", seed] => return set_once(&mut self.seed, key, number(seed)?),
            ["expect", "holds"] if self.expected.is_none() => return Ok(()),
            [key @ "expect", "violation", name] => {
                let invariant =
                    Invariant::from_name(name).ok_or_else(|| unknown("invariant", name, Invariant::ALL))?;
                return set_once(&mut self.expected, key, invariant);
            }
            ["race"] if spec.is_some() => {
                self.is_race = true;
                return Ok(());
            }
            ["run", step] => (step, Until::End),
            ["run", step, "until", point, ref nth @ ..] if nth.len() <= 1 => {
                let point =
                    Point::from_name(point).ok_or_else(|| unknown("pause point", point, Point::ALL))?;
                let nth = nth.first().map_or(Ok(1), |nth| number(nth).map(std::num::NonZeroU32::get))?;
                (step, Until::Point(point, nth))
            }
            ["check-deadlock", step] => (step, Until::DeadlockCheck),
            ["cancel", step] => (step, Until::Cancel),
            _ => return Err(format!("cannot read the header line \"{}\"", words.join(" "))),
        };
        self.moves.push(Move { step: step_named(spec, name)?, until });
        Ok(())
    }

    /// The lines for the top of `spec`.
    pub(crate) fn to_text(&self, spec: &Spec) -> String {
        let mut lines = vec![format!("format {FORMAT}")];
        lines.extend(self.model.iter().map(|model| format!("model {model}")));
        lines.extend(self.faults.iter().map(|fault| format!("fault {fault}")));
        lines.extend(self.repairs.iter().map(|bug| format!("repair {bug}")));
        lines.extend(self.block_size.map(|size| format!("block-size {size}")));
        lines.extend(self.next_xid.map(|xid| format!("next-xid {xid}")));
        lines.extend(self.cleanup_delay.map(|age| format!("cleanup-delay {age}")));
        lines.extend(self.seed.map(|seed| format!("seed {seed}")));
        lines
            .push(self.expected.map_or("expect holds".into(), |broken| format!("expect violation {broken}")));
        lines.extend(self.is_race.then(|| "race".into()));
        lines.extend(self.moves.iter().map(|turn| {
            let name = &spec.step(turn.step).name;
            match turn.until {
                Until::End => format!("run {name}"),
                Until::Point(point, 1) => format!("run {name} until {point}"),
                Until::Point(point, nth) => format!("run {name} until {point} {nth}"),
                Until::DeadlockCheck => format!("check-deadlock {name}"),
                Until::Cancel => format!("cancel {name}"),
            }
        }));
        lines.iter().fold(String::new(), |mut text, line| {
            let _ = writeln!(text, "# {TAG} {line}");
            text
        })
    }
}
