//! Random campaigns.

use std::num::NonZeroUsize;
use std::panic::AssertUnwindSafe;

use heapsim::{Fuzz, Simulator};

use crate::support::{Folder, finish};

fn on_threads(fuzz: Fuzz, threads: usize) -> Fuzz {
    fuzz.jobs(NonZeroUsize::new(threads).unwrap())
}

/// `HEAPSIM_SEED=N cargo test` makes this run that seed alone.
#[test]
fn a_fixed_range_of_seeds_holds() {
    let campaign = Simulator::new().fuzz().runs(2000).seed_from_env().unwrap().run().unwrap();
    campaign.assert_holds();
    assert_eq!(campaign.distinct_runs(), campaign.totals().runs);
}

#[test]
fn the_seed_variable_picks_one_run() {
    let with_seed = |seed: &str| {
        let mut test = std::process::Command::new(std::env::current_exe().unwrap());
        finish(test.args(["--exact", "campaigns::a_fixed_range_of_seeds_holds"]).env("HEAPSIM_SEED", seed))
    };
    assert!(with_seed("77").exits(0).out.contains("1 passed"));
    assert!(with_seed("seven").exits(101).out.contains("which is not a seed"));
}

#[test]
fn the_result_does_not_depend_on_the_number_of_threads() {
    let result = |threads| {
        let campaign = on_threads(Simulator::new().fuzz().seed(5).runs(120), threads).run().unwrap();
        (campaign.digest(), campaign.totals(), campaign.marks(None))
    };
    assert_eq!(result(1), result(3));
}

#[test]
fn the_finding_does_not_depend_on_the_number_of_threads() {
    let buggy = Simulator::new().fault("btree-ios-drops-pin").unwrap();
    let result = |threads| {
        let campaign = on_threads(buggy.fuzz().runs(20_000), threads).run().unwrap();
        (campaign.digest(), campaign.finding().unwrap().to_string())
    };
    assert_eq!(result(1), result(4));
}

#[test]
fn shards_add_up_to_the_whole() {
    let fuzz = Simulator::new().fuzz().seed(9).runs(100);
    let whole = fuzz.run().unwrap();
    let shards = [1, 2, 3].map(|index| fuzz.clone().shard(index, 3).unwrap().run().unwrap());
    assert_eq!(shards.iter().map(|it| it.totals().runs).sum::<u64>(), 100);
    assert_eq!(shards.iter().fold(0_u64, |sum, it| sum.wrapping_add(it.digest())), whole.digest());
}

#[test]
fn the_seed_of_a_finding_finds_it_in_one_run() {
    let buggy = Simulator::new().fault("vacuum-skips-an-index").unwrap();
    let campaign = buggy.fuzz().seed(3).runs(1000).run().unwrap();
    let finding = campaign.finding().unwrap();
    let again = buggy.fuzz().seed(finding.seed().unwrap()).runs(1).run().unwrap();
    assert_eq!(again.finding().unwrap().case().text(), finding.case().text());

    let folder = Folder::new();
    let path = finding.write_to(folder.path("out")).unwrap();
    assert_eq!(std::fs::read_to_string(path).unwrap(), finding.case().text());
}

#[test]
fn each_scheduler_finds_a_race_by_itself() {
    let buggy = Simulator::new().fault("btree-ios-drops-pin").unwrap().fuzz().runs(20_000);
    let [uniform, pct] = ["uniform", "pct"].map(|name| buggy.clone().scheduler(name).unwrap().run().unwrap());
    assert!(uniform.finding().is_some() && pct.finding().is_some());
    assert_ne!(uniform.digest(), pct.digest());
}

#[test]
fn any_bytes_are_a_run_and_a_bad_one_becomes_a_kept_case() {
    let noise = |length: u32| {
        (0..length).map(move |at| ((at + length).pow(2).wrapping_mul(2_654_435_761) >> 24) as u8)
    };
    let inputs = (0..60).map(|at| noise(at * at).collect::<Vec<_>>()).chain([vec![255; 4000]]);
    let (sound, buggy) =
        (Simulator::new().fuzz(), Simulator::new().fault("vacuum-skips-an-index").unwrap().fuzz());
    assert!(inputs.clone().all(|bytes| sound.run_bytes(&bytes).unwrap().is_none()));

    let folder = Folder::new()
        .with("input", inputs.into_iter().find(|it| buggy.run_bytes(it).unwrap().is_some()).unwrap());
    folder.heapsim("fuzz --input input --fault vacuum-skips-an-index").exits(1);
    folder.heapsim("replay heapsim-out --expect").exits(0);
}

#[derive(Debug)]
struct Panics;

impl heapsim::model::Model for Panics {
    fn name(&self) -> &'static str {
        "panics"
    }

    fn description(&self) -> &'static str {
        "its code has a bug"
    }

    fn plan_update(&self, _: &heapsim::model::UpdateFacts<'_>) -> heapsim::model::UpdatePlan {
        panic!("on purpose")
    }
}

#[test]
fn a_panic_becomes_a_kept_case_that_panics_again() {
    let (folder, simulator) = (Folder::new(), Simulator::new().model(Panics));
    let fuzz = simulator.fuzz().runs(100).keep_crashes_in(folder.path("out"));
    assert!(std::panic::catch_unwind(AssertUnwindSafe(|| fuzz.run())).is_err());
    let case = heapsim::Scenario::read(folder.path("out").join(&folder.list("out")[0])).unwrap();
    let panic = std::panic::catch_unwind(AssertUnwindSafe(|| simulator.replay(&case))).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"on purpose"));
}

#[cfg(unix)]
#[test]
fn an_interrupt_ends_a_campaign_with_its_summary() {
    use std::io::BufRead;
    use std::process::{Command, Stdio};

    let folder = Folder::new();
    let mut child = folder
        .command("fuzz --time 1h --jobs 1")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // The first line of progress shows that the handler is in place.
    std::io::BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    finish(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())])).exits(0);
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stdout.ends_with(b"every invariant held\n"));
}

#[test]
fn a_campaign_with_features_holds_and_finds_a_bug_in_a_rewrite() {
    Simulator::new().fuzz().features().runs(400).run().unwrap().assert_holds();
    let campaign =
        Simulator::new().fault("rewrite-loses-row").unwrap().fuzz().features().runs(10_000).run().unwrap();
    assert_eq!(campaign.finding().unwrap().violation().known_bug(), Some("rewrite-loses-row"));
}
