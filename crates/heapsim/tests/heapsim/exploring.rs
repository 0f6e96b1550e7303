//! `heapsim explore`

use heapsim::{BlockSize, Simulator};

use crate::support::{Folder, snapshot};

const SMALL: &str = "explore --scope aborts --block-size 1k";

#[test]
fn every_scope_holds_at_every_size_with_one_preemption() {
    for scope in heapsim::scopes() {
        for size in BlockSize::ALL {
            let search = Simulator::new().block_size(size).explore().preemptions(1).run(&scope).unwrap();
            search.assert_holds();
            let wanted = [
                ("split.spec", "leaf-split"),
                ("slot-reuse.spec", "slot-reused"),
                ("aborts.spec", "prune-aborted-heap-only"),
            ];
            for (_, mark) in wanted.iter().filter(|(name, _)| *name == scope.name()) {
                assert!(search.marks().contains(mark), "{} at {size}", scope.name());
            }
        }
    }
}

#[test]
fn a_complete_search_reports_its_size() {
    let mut report = Folder::new().heapsim(&format!("{SMALL} --json")).exits(0).json();
    report["seconds"].take();
    snapshot("commands", "explore", &format!("{report:#}"));
}

#[test]
fn a_bound_that_cuts_the_search_short_exits_with_3() {
    for (option, bound) in [("--depth 9", "depth"), ("--memory 10kB", "memory"), ("--time 1ms", "time")] {
        let ran = Folder::new().heapsim(&format!("{SMALL} {option}")).exits(3);
        assert!(ran.out.contains(&format!("cut short by {bound}")), "{}", ran.out);
    }
    let chosen = Folder::new().heapsim(&format!("{SMALL} --preemptions 1")).exits(0);
    assert!(chosen.out.contains("holds within the preemption bound"));
}

#[test]
fn a_counterexample_is_short_and_replays() {
    let folder = Folder::new();
    let found = folder
        .heapsim("explore --scope index-only-scan --block-size 8k --fault btree-ios-drops-pin")
        .exits(1);
    snapshot("commands", "counterexample", &found.out[found.out.find("# heapsim").unwrap()..]);
    folder.heapsim("replay heapsim-out --expect").exits(0);
    folder.heapsim("replay heapsim-out --no-faults").exits(0);
}

#[test]
fn every_order_of_a_deadlock_ends() {
    let spec = "setup { CREATE TABLE t (id int, v int); INSERT INTO t VALUES (1, 0), (2, 0); }
                session a
                step a1 { BEGIN; UPDATE t SET v = 1 WHERE id = 1; UPDATE t SET v = 1 WHERE id = 2; COMMIT; }
                session b
                step b1 { BEGIN; UPDATE t SET v = 2 WHERE id = 2; UPDATE t SET v = 2 WHERE id = 1; COMMIT; }";
    let report = Folder::new().with("x.spec", spec).heapsim("explore x.spec --json").exits(0).json();
    // Both succeed, or one of the two is the victim.
    assert_eq!(report["searches"][0]["outcomes"], 3);
}

#[test]
fn a_script_or_an_unknown_scope_is_refused() {
    let folder = Folder::new().with("x.sql", "SELECT 1;");
    assert!(folder.heapsim("explore x.sql").exits(2).err.contains("explore takes a spec"));
    assert!(folder.heapsim("explore --scope typo").exits(2).err.contains("choose from seq-scan"));
}
