//! Whatever a file holds, the answer is a result or an error with a position.

use heapsim::{BlockSize, Scenario, Simulator};
use proptest::prelude::*;

use crate::support::scenarios_in;

fn samples() -> Vec<String> {
    let paths = [scenarios_in("seeds/faults"), scenarios_in(crate::mechanisms::FOLDER)].concat();
    paths.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_case_with_words_moved_about_is_run_or_refused(
        text in prop::sample::select(samples()),
        moves in prop::collection::vec(any::<(prop::sample::Index, prop::sample::Index)>(), 1..4),
    ) {
        let mut words: Vec<_> = text.split_inclusive([' ', '\n']).collect();
        for (to, from) in moves {
            let (to, from) = (to.index(words.len()), from.index(words.len()));
            words[to] = words[from];
        }
        let simulator = Simulator::new().without_faults().repair("all").unwrap().block_size(BlockSize::Kb1);
        match Scenario::parse("moved", &words.concat()).and_then(|it| simulator.replay(&it)) {
            Ok(outcome) => outcome.assert_holds(),
            Err(error) => prop_assert!(error.to_string().starts_with("moved:"), "{error}"),
        }
    }
}

#[test]
fn a_bad_header_line_is_named() {
    let body = "session s\nstep one { SELECT 1; }";
    for (header, expected) in [
        ("model pg18", "case.spec:1: a case's first header line is \"heapsim: format 2\""),
        ("format 99", "case.spec:1: this case has format 99"),
        ("format 1\nfault nothing", "case.spec:2: there is no fault \"nothing\""),
        ("format 2\nrepair nothing", "case.spec:2: there is no known bug \"nothing\""),
        ("format 1\nrun two", "case.spec:2: there is no step \"two\""),
        ("format 1\nrun one until noon", "case.spec:2: there is no pause point \"noon\""),
        ("format 1\nnext-xid 2", "case.spec:2: xid 2 is reserved"),
        ("format 1\nseed 1\nseed 2", "case.spec:3: \"seed\" is given twice"),
    ] {
        let header: String = header.lines().map(|line| format!("# heapsim: {line}\n")).collect();
        let error = Scenario::parse("case.spec", &(header + body)).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}
