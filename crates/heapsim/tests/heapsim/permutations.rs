//! Permutations share their steps only where that prints what running them in turn would.

use heapsim::Simulator;

use crate::support::run;

const SESSIONS: &str = "
    session a
    step a1 { BEGIN; UPDATE t SET v = v + 1 WHERE id = 1; }
    step a2 { UPDATE t SET v = v + 1 WHERE id = 2; COMMIT; }
    session b
    setup { SET lock_timeout = '1s'; }
    step b1 { UPDATE t SET v = v * 10 WHERE id = 1 RETURNING v; }
    step b2 { SELECT ctid, v FROM t; }
    session c
    step c1 { VACUUM t; }";

const TABLE: &str =
    "setup { CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 1); }
                     teardown { DROP TABLE t; }";

#[test]
fn shared_steps_print_and_count_the_same() {
    // With such high xids nothing is shared.
    let spec = format!("{TABLE}{SESSIONS}");
    let [shared, in_turn] = [1000, 1 << 31].map(|xid| run(&Simulator::new().next_xid(xid).unwrap(), &spec));
    assert!(shared.output().contains("<waiting ...>"));
    assert_eq!(shared.output(), in_turn.output());
    assert_eq!(
        (shared.statements(), shared.steps(), shared.marks()),
        (in_turn.statements(), in_turn.steps(), in_turn.marks())
    );
}

#[test]
fn each_permutation_sees_its_own_xids_and_clock() {
    for item in ["xmin", "txid_current()", "now()"] {
        let output = run(
            &Simulator::new(),
            &format!("{TABLE}{SESSIONS} step c2 {{ SELECT {item} AS shown FROM t LIMIT 1; }}"),
        )
        .output();
        let lines: Vec<_> = output.lines().collect();
        let mut shown: Vec<_> =
            lines.windows(3).filter(|it| it[0].trim() == "shown").map(|it| it[2]).collect();
        shown.dedup();
        assert_eq!(shown.len(), 90, "{item}");
    }
}

#[test]
fn what_one_permutation_leaves_behind_the_next_one_meets() {
    let growing = "setup { CREATE TABLE IF NOT EXISTS t (id int, v int); INSERT INTO t VALUES (1, 1); }";
    assert!(run(&Simulator::new(), &format!("{growing}{SESSIONS}")).output().contains("(30 rows)"));

    let settings =
        "session a step on { SET enable_sort = on; } step show { SELECT current_setting('enable_sort'); }
                    session b step idle { SELECT 1; } step again { SELECT 1; }";
    let orders = "permutation on permutation show ".repeat(5) + "permutation off permutation show";
    let spec = format!(
        "{} {orders}",
        settings.replace("session b", "step off { SET enable_sort = off; } session b")
    );
    assert!(run(&Simulator::new(), &spec).output().trim_end().ends_with("off            \n(1 row)"));
}

#[test]
fn a_warning_is_laid_to_the_step_that_drew_it() {
    // Only at 8k does the first step fail before its BEGIN.
    let spec = format!(
        "{TABLE} session a
         step begin {{ SELECT 1 / (pg_relation_size('t') - 8192); BEGIN; }}
         step idle {{ SET enable_sort = on; }}
         step commit {{ COMMIT; }}
         {}",
        "permutation begin idle commit ".repeat(10)
    );
    let outcomes = ["4k", "8k"].map(|size| run(&Simulator::new().block_size(size.parse().unwrap()), &spec));
    let dependences = heapsim::size_dependences(&outcomes);
    let warned = dependences.iter().filter(|it| it.outputs[1].1.contains("WARNING"));
    let expected: Vec<_> = (1..=10).map(|number| (Some(number), "COMMIT;")).collect();
    assert_eq!(Vec::from_iter(warned.map(|it| (it.permutation, it.sql.trim()))), expected);
}
