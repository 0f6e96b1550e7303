//! Campaigns that branch off the rare states of earlier runs.

use heapsim::{BlockSize, Simulator};

use crate::support::Folder;

const SMALL: &str = "fuzz --block-size 1k --json";

#[test]
fn a_corpus_is_the_same_on_any_number_of_threads_and_the_next_campaign_goes_on_from_it() {
    let folder = Folder::new();
    let [one, three] = [1, 3].map(|jobs| {
        let report =
            folder.heapsim(&format!("{SMALL} --runs 400 --jobs {jobs} --corpus c{jobs}")).exits(0).json();
        (
            report["digest"].clone(),
            report["branches"].clone(),
            std::fs::read_to_string(folder.path(&format!("c{jobs}/shard-0.corpus"))).unwrap(),
        )
    });
    assert!(one == three && one.1.as_u64().unwrap() > 80);

    // Each shard reads the files of all, and branches from the first run on.
    let shapes = [1, 2].map(|shard| {
        let report =
            folder.heapsim(&format!("{SMALL} --runs 120 --shard {shard}/2 --corpus c1")).exits(0).json();
        assert!(report["branches"].as_u64().unwrap() > 30);
        report["shapes"].as_u64().unwrap() as usize
    });
    assert!(one.2.lines().count() <= shapes[0] && shapes[0] < shapes[1], "{shapes:?}");
    assert_eq!(folder.list("c1"), ["shard-0.corpus", "shard-1.corpus"]);
}

#[test]
fn a_damaged_corpus_is_refused_with_its_line_and_left_as_it_is() {
    let text = "heapsim corpus 1, fresh runs 5\n0000000000000008 1 16 7/2-9\n0000000000000010 1 16\n";
    let folder = Folder::new().with("shard-0.corpus", text);
    assert!(folder.heapsim("fuzz --runs 1 --corpus .").exits(2).err.contains("shard-0.corpus:3:"));
    assert_eq!(std::fs::read_to_string(folder.path("shard-0.corpus")).unwrap(), text);
}

#[test]
fn a_finding_in_a_branch_is_found_again_by_its_name_alone() {
    let (folder, sound) = (Folder::new(), Simulator::new().block_size(BlockSize::Kb1));
    sound.fuzz().runs(256).corpus(folder.path("c")).run().unwrap().assert_holds();
    let buggy = sound.fault("vacuum-skips-an-index").unwrap();
    let campaigns =
        (1..20).map(|seed| buggy.fuzz().seed(seed).runs(500).corpus(folder.path("c")).run().unwrap());
    let finding = campaigns.filter_map(|it| it.finding().cloned()).find(|it| it.seed().is_none()).unwrap();
    let again = buggy.fuzz().only_run(&finding.run().unwrap()).unwrap().run().unwrap();
    assert_eq!((again.totals().runs, again.finding().unwrap().case().text()), (1, finding.case().text()));
}

#[test]
fn a_focus_brings_more_runs_to_its_mark() {
    const MARK: &str = "index-page-reused";
    let (fuzz, folder) = (Simulator::new().block_size(BlockSize::Kb1).fuzz().runs(700), Folder::new());
    let [plain, focused] = [fuzz.clone().corpus(folder.path("c")), fuzz.focus(MARK)].map(|it| {
        let marks = it.run().unwrap().marks(None);
        marks.into_iter().find(|it| it.0 == MARK).unwrap().1
    });
    assert!(focused > 2 * plain + 20, "{plain} and {focused}");
}
