//! The designs in models/, against the figures and examples of their proposals.

use heapsim::{BlockSize, Outcome, Scenario, Simulator};

use crate::support::{Folder, design, measure, run, snapshot};

/// A shipped workload, with a piece of its text replaced.
fn workload(simulator: Simulator, name: &str, (from, to): (&str, &str)) -> Outcome {
    let text = heapsim::workloads().into_iter().find(|it| it.name() == name).unwrap().text().to_owned();
    assert!(text.contains(from));
    simulator.without_checks().run(&Scenario::parse(name, &text.replace(from, to)).unwrap()).unwrap()
}

fn sound_designs() -> impl Iterator<Item = String> {
    let models = heapsim::models().into_iter().map(|it| it.0.to_owned());
    models
        .chain(heapsim::switches().into_iter().map(|it| it.0))
        .filter(|it| !["pg18", "phot-2021"].contains(&it.as_str()))
}

#[test]
fn each_sound_design_passes_a_short_campaign() {
    for name in sound_designs() {
        design(&name).fuzz().runs(250).seed_from_env().unwrap().run().unwrap().assert_holds();
    }
}

#[test]
fn each_sound_design_holds_in_every_scope_with_one_preemption() {
    for name in sound_designs() {
        for scope in heapsim::scopes() {
            design(&name)
                .block_size(BlockSize::Kb1)
                .explore()
                .preemptions(1)
                .run(&scope)
                .unwrap()
                .assert_holds();
        }
    }
}

#[test]
fn hot_expanded_decides_as_its_table_says_at_every_size() {
    let active = "(v) WHERE status = 'active'";
    let text = "s = repeat('x', 3000)";
    // The indexes, what is set beforehand, the update, and whether it is HOT.
    let table: [(&[&str], &str, &str, bool); 21] = [
        (&["(lower(s))"], "v = 0", "s = upper(s)", true),
        (&["(lower(s))", "(s)"], "v = 0", "s = upper(s)", false),
        (&["((a + b))"], "v = 0", "a = a - 1, b = b + 1", true),
        (&["((doc->>'name'))"], "v = 0", "doc = jsonb_set(doc, '{n}', '2')", true),
        (&["((doc->>'name'))"], "v = 0", "doc = doc || '{\"n\": 2}'", true),
        (&["((doc->>'name'))"], "v = 0", "doc = jsonb_set(doc, '{name}', '2')", false),
        (&["((n + 0))"], "v = 0", "n = 3.0", false),
        (&[active], "status = 'a'", "v = 1", true),
        (&[active], "status = 'active'", "v = 1", false),
        (&[active], "status = 'a'", "status = 'active'", false),
        (&[active], "status = 'active'", "status = 'a'", false),
        (&["(v) WHERE status <> 'x'"], "status = 'a'", "status = 'b'", true),
        (&["USING gin (tags)"], "v = 0", "tags = '{2,1}'", true),
        (&["USING gin (tags)"], "v = 0", "tags = '{1,2,2}'", true),
        (&["USING gin (tags)"], "v = 0", "tags = '{1,2,3}'", false),
        (&["USING hash (k)"], "v = 0", "k = 4294967296", true),
        (&["(s)"], text, text, true),
        (&["UNIQUE (s)"], text, text, false),
        (&["(a) INCLUDE (v) WHERE a > 0"], "v = 0", "v = 2", false),
        (&["((t IS NOT NULL))"], "v = 0", "v = 2", true),
        (&["((t IS NOT NULL))"], "v = 0", "v = NULL", false),
    ];
    for (indexes, before, update, is_hot) in table {
        let create = |index: &&str| match index.strip_prefix("UNIQUE ") {
            Some(keys) => format!("CREATE UNIQUE INDEX ON t {keys};"),
            None => format!("CREATE INDEX ON t {index};"),
        };
        let script = format!(
            "CREATE TABLE t (s text, a int, b int, doc jsonb, n numeric, v int, status text, tags int[], k int8);
             INSERT INTO t VALUES ('abc', 1, 1, '{{\"name\": 1}}', 3, 0, 'a', '{{1,2}}', 1);
             UPDATE t SET {before}; VACUUM t; {}
             BEGIN; UPDATE t SET {update};
             SELECT count(*) AS hot FROM heap_page_items(get_raw_page('t', 0)) WHERE t_infomask2 & 16384 > 0;",
            indexes.iter().map(create).collect::<String>()
        );
        for size in BlockSize::ALL {
            // From 16 kB on, a value of this length is not compressed, and so is stored as it is supplied.
            let script = script.replace("3000", &(size.bytes() * 3 / 8).to_string());
            for (model, expected) in [("hot-expanded", is_hot), ("pg18", false)] {
                let outcome = run(&design(model).block_size(size), &script);
                assert_eq!(outcome.messages(), "");
                let found = outcome.output().lines().nth(2).unwrap().trim() == "1";
                assert_eq!(found, expected, "{model} at {size}: {indexes:?}, {update}");
            }
        }
    }
}

#[test]
fn writing_a_key_back_costs_what_it_does_on_a_server_unless_the_hint_goes_by_values() {
    for (model, a) in [("pg18", 1374), ("hot-expanded", 964), ("hot-expanded+stock-hint", 1374)] {
        let outcome = workload(design(model), "write-back.sql", ("1000000", "100000"));
        let pages = ["w", "w_a", "w_d"].map(|it| measure(&outcome, "pages", Some(it)));
        assert_eq!((pages, measure(&outcome, "hot_updates", None)), ([4861, a, 964], 859), "{model}");
    }
}

#[test]
fn bottom_up_deletion_keeps_an_unchanged_index_from_growing() {
    for (model, grows) in [("pg18", false), ("no-bottom-up", true)] {
        let outcome = workload(design(model), "pgbench-accounts.sql", ("", ""));
        assert_eq!(outcome.output().lines().nth(2).unwrap().replace(' ', ""), "1640|276|388|117");
        assert_eq!(measure(&outcome, "pages", Some("tenner")) > 117, grows, "{model}");
    }
}

#[test]
fn round_trips_are_those_of_postgres_fdw() {
    for (rows, trips) in [(0, 5), (1, 8), (100, 108), (10_000, 10_107)] {
        let script = format!(
            "CREATE TABLE a (aid int PRIMARY KEY, v int); INSERT INTO a SELECT g, 0 FROM generate_series(1, {rows} + 5) g;
             UPDATE a SET v = v + 1 WHERE aid <= {rows};"
        );
        let [direct, by_row] = ["fdw-direct", "fdw-row-by-row"].map(|it| run(&design(it), &script));
        assert_eq!([&direct, &by_row].map(|it| measure(it, "round_trips", None)), [3, trips]);
        assert!(direct.has_same_rows(&by_row));
    }
}

#[test]
fn a_ctid_that_two_partitions_share_changes_both_rows() {
    let script = "CREATE TABLE p (a int, b int) PARTITION BY LIST (a);
                  CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2);
                  INSERT INTO p1 VALUES (1, 1); INSERT INTO p2 VALUES (2, 2);
                  UPDATE p SET b = 10 WHERE a = 1;";
    let direct = run(&design("fdw-direct"), script);
    assert!(direct.has_same_rows(&run(&design("fdw-row-by-row"), script)));
    let real = Simulator::new().fault("fdw-ctid-ignores-partition").unwrap().without_checks();
    assert!(!direct.has_same_rows(&run(&real, script)));
}

#[test]
fn the_proposals_examples_come_out_as_listed() {
    let flags = "SELECT lp, raw_flags FROM heap_page_items(get_raw_page('t', 0)), heap_tuple_infomask_flags(t_infomask, t_infomask2);";
    let two = format!(
        "CREATE TABLE t (a int, b int); CREATE INDEX t_a ON t (a); CREATE INDEX t_b ON t (b);
         INSERT INTO t VALUES (0, 0); UPDATE t SET a = 1; UPDATE t SET b = 2; {flags}
         SELECT * FROM t; SET enable_indexscan = off; SELECT * FROM t WHERE a >= 0;"
    );
    let three = "CREATE TABLE t (a int, b int, c int);
         CREATE INDEX t_a ON t (a); CREATE INDEX t_b ON t (b); CREATE INDEX t_c ON t (c); INSERT INTO t VALUES (0, 0, 0);
         UPDATE t SET a = 1; UPDATE t SET a = 2; UPDATE t SET b = 1; UPDATE t SET b = 2; VACUUM t;";
    let stub = "CREATE TABLE t (id int PRIMARY KEY, a int, b int) WITH (fillfactor = 50);
         CREATE INDEX t_a ON t (a); CREATE INDEX t_b ON t (b); INSERT INTO t VALUES (1, 10, 100);
         UPDATE t SET a = 11; UPDATE t SET a = 12; UPDATE t SET b = 101; VACUUM t;
         SELECT * FROM t WHERE a = 12; SELECT * FROM t WHERE b = 101; SELECT * FROM t WHERE a = 10;";
    for (model, name, script) in [
        ("phot-2021", "two-columns", &two[..]),
        ("phot", "two-columns", &two),
        ("phot-2021", "three-columns", three),
        ("phot", "three-columns", three),
        ("hot-indexed", "stub", stub),
        ("warm", "two-columns", &two),
    ] {
        // The sketched pruning breaks an invariant, and the example goes on past that.
        let simulator = if model == "phot-2021" { design(model).without_checks() } else { design(model) };
        let outcome = run(&simulator, script);
        snapshot("designs", &format!("{model}-{name}"), &(outcome.output() + &outcome.layout()));
    }
}

#[test]
fn compare_shows_the_designs_side_by_side() {
    let script = "CREATE TABLE t (a int, b int); CREATE INDEX t_a ON t (a); CREATE INDEX t_b ON t (b);
                  INSERT INTO t VALUES (0, 0); UPDATE t SET a = 1; UPDATE t SET a = 1; VACUUM t;";
    let folder = Folder::new().with("x.sql", script);
    snapshot(
        "commands",
        "compare",
        &folder.heapsim("compare x.sql --model pg18 --model phot --model warm").exits(0).out,
    );
    let report = folder.heapsim("compare x.sql --model pg18 --model phot --json").exits(0).json();
    assert_eq!([0, 1].map(|at| report["runs"][at]["index_entries_written"].as_u64().unwrap()), [4, 3]);
    assert_eq!(report["runs"][1]["relations"]["t_a"]["pages"], 2);
    folder.heapsim("compare x.sql --model pg18 --model phot-2021 --fault vacuum-skips-an-index").exits(1);
}

#[test]
fn a_fault_or_switch_of_another_design_is_refused() {
    let folder = Folder::new();
    assert!(
        folder
            .heapsim("fuzz --model phot --fault warm-no-recheck")
            .exits(2)
            .err
            .contains("belongs to model warm")
    );
    assert!(folder.heapsim("fuzz --model hot-expanded+typo").exits(2).err.contains("choose from stock-hint"));
}
