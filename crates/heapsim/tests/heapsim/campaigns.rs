//! Random campaigns.

use std::num::NonZeroUsize;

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
