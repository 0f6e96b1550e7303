//! The settings of a simulated server, and running scenarios on one.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::sync::Arc;

use heapsim_check::Invariant;
use heapsim_engine::{BackendId, Fault, Mark, Model, PageId, Rules};
use heapsim_page::{BlockSize, TransactionId};
use heapsim_scenario::{Script, ScriptItem, Spec};
use heapsim_search::{Case, Halt, Simulation, USUAL_FIRST_XID, count_permutations, run_case};

use crate::header::Header;
use crate::scenario::Body;
use crate::transcript::{SpecPrinter, Transcript};
use crate::{Error, Explore, Fuzz, Outcome, Scenario, Violation};

/// The most permutations that one run goes through. All their output is held until the end, so that a refusal
/// comes before any of it.
const MAX_PERMUTATIONS: u64 = 250_000;

/// The name and description of each design that ships with heapsim.
pub fn models() -> Vec<(&'static str, &'static str)> {
    heapsim_models::all().iter().map(|it| (it.name(), it.description())).collect()
}

/// The name and description of each bug that can be planted.
pub fn faults() -> Vec<(&'static str, &'static str)> {
    Fault::ALL.iter().map(|it| (it.name(), it.description())).collect()
}

/// The name and description of each thing that is checked.
pub fn invariants() -> Vec<(&'static str, &'static str)> {
    Invariant::ALL.iter().map(|it| (it.name(), it.description())).collect()
}

/// The name and description of each coverage mark.
pub fn marks() -> Vec<(&'static str, &'static str)> {
    Mark::ALL.iter().map(|it| (it.name(), it.description())).collect()
}

pub(crate) fn unknown(kind: &str, name: &str, known: impl IntoIterator<Item = impl Display>) -> String {
    let known: Vec<_> = known.into_iter().map(|it| it.to_string()).collect();
    format!("there is no {kind} \"{name}\"; choose from {}", known.join(", "))
}

pub(crate) fn find_fault(name: &str) -> Result<Fault, String> {
    Fault::from_name(name).ok_or_else(|| unknown("fault", name, Fault::ALL))
}

fn find_model(name: &str) -> Result<Arc<dyn Model>, String> {
    heapsim_models::find(name).ok_or_else(|| unknown("model", name, models().iter().map(|(name, _)| name)))
}

/// How many threads to use.
pub(crate) fn threads(wanted: Option<NonZeroUsize>) -> usize {
    wanted.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from)
}

pub(crate) fn normal_xid(xid: u32) -> Result<TransactionId, String> {
    let refusal =
        || format!("xid {xid} is reserved; the first normal one is {}", TransactionId::FIRST_NORMAL);
    Some(TransactionId(xid)).filter(|it| it.is_normal()).ok_or_else(refusal)
}

/// The settings of a simulated server. Each run starts from an empty database.
///
/// What is not set comes from the header in [`Self::replay`], and is otherwise model `pg18`, no faults, 8 kB
/// blocks (all six sizes in [`Self::fuzz`]) and next xid 1000.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Simulator {
    model: Option<Arc<dyn Model>>,
    faults: Option<Vec<Fault>>,
    pub(crate) block_size: Option<BlockSize>,
    next_xid: Option<TransactionId>,
    unchecked: bool,
}

impl Simulator {
    /// A simulator with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs a design of your own.
    pub fn model(self, model: impl Model + 'static) -> Self {
        Self { model: Some(Arc::new(model)), ..self }
    }

    /// Runs one of [`models`].
    ///
    /// # Errors
    /// There is no such model.
    pub fn model_named(self, name: &str) -> Result<Self, Error> {
        Ok(Self { model: Some(find_model(name).map_err(Error::new)?), ..self })
    }

    /// Plants one of [`faults`], beside any already planted.
    ///
    /// # Errors
    /// There is no such fault.
    pub fn fault(mut self, name: &str) -> Result<Self, Error> {
        let (fault, planted) = (find_fault(name).map_err(Error::new)?, self.faults.get_or_insert_default());
        if !planted.contains(&fault) {
            planted.push(fault);
        }
        Ok(self)
    }

    /// Plants no fault, even if a kept case names some.
    pub fn without_faults(self) -> Self {
        Self { faults: Some(Vec::new()), ..self }
    }

    /// Sets the block size.
    pub fn block_size(self, size: BlockSize) -> Self {
        Self { block_size: Some(size), ..self }
    }

    /// Sets the xid that the first transaction gets. A campaign draws its own.
    ///
    /// # Errors
    /// It is one of the three reserved xids.
    pub fn next_xid(self, xid: u32) -> Result<Self, Error> {
        Ok(Self { next_xid: Some(normal_xid(xid).map_err(Error::new)?), ..self })
    }

    /// Tests no invariant in [`Self::run`] and [`Self::replay`], which is faster and takes less memory.
    pub fn without_checks(self) -> Self {
        Self { unchecked: true, ..self }
    }

    /// Prepares a random campaign.
    pub fn fuzz(&self) -> Fuzz {
        Fuzz::new(self.clone())
    }

    /// Prepares an exhaustive search.
    pub fn explore(&self) -> Explore {
        Explore::new(self.clone())
    }

    /// Runs a script as psql would, or a spec as isolationtester would. Header lines are comments to both.
    ///
    /// # Errors
    /// A statement turns out to need something that is not modelled, or isolationtester would give up.
    pub fn run(&self, scenario: &Scenario) -> Result<Outcome, Error> {
        self.run_with(scenario, &Header::default())
    }

    /// Runs a kept case with the settings and the schedule in its header.
    ///
    /// # Errors
    /// As for [`Self::run`], or the header names an unknown model.
    pub fn replay(&self, case: &Scenario) -> Result<Outcome, Error> {
        self.run_with(case, case.header.as_ref().unwrap_or(&Header::default()))
    }

    /// This model, leaving every other setting to a header.
    pub(crate) fn for_headers(&self) -> Self {
        Self { model: self.model.clone(), ..Self::default() }
    }

    pub(crate) fn rules(&self, header: &Header) -> Result<Arc<Rules>, String> {
        let model = match (&self.model, &header.model) {
            (Some(model), _) => model.clone(),
            (None, Some(name)) => find_model(name)?,
            (None, None) => Arc::new(heapsim_models::Pg18),
        };
        Ok(Arc::new(Rules { model, faults: self.faults.as_ref().unwrap_or(&header.faults).clone() }))
    }

    /// The case that these settings and `header` make of `spec`.
    pub(crate) fn case(&self, spec: Spec, header: &Header) -> Case {
        Case {
            block_size: self.block_size.or(header.block_size).unwrap_or_default(),
            first_xid: self.next_xid.or(header.next_xid).unwrap_or(USUAL_FIRST_XID),
            cleanup_delay: header.cleanup_delay.unwrap_or(0),
            spec,
            schedule: (!header.moves.is_empty()).then(|| header.moves.clone()),
        }
    }

    fn run_with(&self, scenario: &Scenario, header: &Header) -> Result<Outcome, Error> {
        let refuse = |message| Error::at(scenario.name(), None, message);
        let rules = self.rules(header).map_err(refuse)?;
        let spec = if let Body::Spec(spec) = &scenario.body { spec.clone() } else { Spec::default() };
        let case = self.case(spec, header);
        if case.schedule.is_none() && count_permutations(&case.spec) > MAX_PERMUTATIONS {
            let advice = "list the ones that matter in permutation lines, or use `heapsim explore`";
            return Err(refuse(format!(
                "not supported: more than {MAX_PERMUTATIONS} permutations; {advice}"
            )));
        }
        let run = |watched: &[PageId]| {
            let (mut sim, mut transcript) = (case.simulation(&rules, !self.unchecked), Transcript::default());
            sim.watch(watched);
            let ending = match &scenario.body {
                Body::Script(script) => run_script(&mut sim, scenario.name(), script, &mut transcript),
                Body::Spec(_) => {
                    run_case(&mut sim, &case, &mut SpecPrinter::start(&case.spec, &mut transcript))
                }
            };
            (sim, transcript, ending)
        };
        let (sim, transcript, ending) = run(&[]);
        let violation = match ending {
            Ok(()) => None,
            Err(Halt::Violated(failure)) => {
                Some(Violation::new(&failure, &case.spec, &run(&failure.violation.pages).0))
            }
            Err(halt) => return Err(Error::halted(scenario.name(), halt)),
        };
        Ok(Outcome::new(sim, transcript, violation))
    }
}

fn run_script(
    sim: &mut Simulation,
    file: &str,
    script: &Script,
    transcript: &mut Transcript,
) -> Result<(), Halt> {
    let mut expanded = false;
    for item in &script.items {
        match item {
            ScriptItem::Query(query) => {
                transcript.print_query(file, query, &sim.execute(BackendId(0), query)?, expanded)
            }
            ScriptItem::Echo(text) => transcript.print_echo(text),
            ScriptItem::Expanded(on) => expanded = *on,
        }
    }
    Ok(())
}
