//! The program's output and exit statuses.

use crate::support::{Folder, finish, in_repository, snapshot};

const HOT: &str = "CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0);
UPDATE t SET v = 1;
SELECT ctid, * FROM t;
VACUUM t;
";

#[test]
fn run_prints_results_on_one_stream_and_the_verdict_on_the_other() {
    let ran = Folder::new().with("hot.sql", HOT).heapsim("run hot.sql").exits(0);
    assert_eq!(ran.out, " ctid  | id | v \n-------+----+---\n (0,2) |  1 | 1\n(1 row)\n\n");
    assert_eq!(ran.err, "heapsim: 5 statements; every invariant held\n");
}

#[test]
fn an_sql_error_is_shown_as_psql_shows_it_and_the_script_goes_on() {
    let ran =
        Folder::new().with("bad.sql", "SELECT 1 / 0;\nSELECT 2 AS two;").heapsim("run bad.sql").exits(0);
    assert!(ran.err.starts_with("psql:bad.sql:1: ERROR:  division by zero\n"));
    assert!(ran.out.contains("two"));
}

#[test]
fn what_is_not_modelled_is_refused_before_anything_is_printed() {
    for (sql, feature) in [
        ("BEGIN ISOLATION LEVEL SERIALIZABLE;", "SERIALIZABLE"),
        ("SELECT * FROM t JOIN t u USING (id) FOR UPDATE;", "join"),
        ("COPY t FROM 'rows.txt';", "COPY"),
        ("SET old_snapshot_threshold = 1;", "old_snapshot_threshold"),
    ] {
        let ran = Folder::new().with("x.sql", format!("{HOT}{sql}")).heapsim("run x.sql").exits(2);
        assert_eq!(ran.out, "");
        assert!(ran.err.starts_with("heapsim: x.sql:6:") && ran.err.contains(feature), "{}", ran.err);
    }
}

#[test]
fn bad_options_and_missing_files_exit_with_2() {
    let folder = Folder::new().with("hot.sql", HOT);
    for (args, message) in [
        ("run absent.sql", "cannot read absent.sql"),
        ("run hot.sql --block-size 3k", "choose from 1k"),
        ("run hot.sql --fault typo", "there is no fault \"typo\""),
        ("run hot.sql --model typo", "there is no model \"typo\""),
        ("run hot.sql --next-xid 1", "xid 1 is reserved"),
        ("fuzz --shard 5/4", "there is no shard 5 of 4"),
        ("fuzz --time soon", "give a time"),
        ("diff --pg-bin .", "there is no initdb in"),
        ("diff --pg-bin . --pauses --sessions 1", "needs at least two sessions"),
        ("reproduce hot.sql --pg-bin .", "has no case of a known bug"),
        ("diff --pg host=/nonexistent", "cannot connect to the server"),
    ] {
        let ran = folder.heapsim(&args.replace("/nonexistent", folder.path("").to_str().unwrap())).exits(2);
        assert!(ran.err.contains(message), "{args}: {}", ran.err);
    }
}

#[test]
fn dump_writes_whole_pages_and_stays_in_its_folder() {
    let folder = Folder::new().with("x.sql", format!("{HOT}CREATE TABLE \"../up\" (id int);"));
    folder.heapsim("run x.sql --block-size 2k --dump pages").exits(0);
    assert_eq!(folder.list("pages"), ["%2E.%2Fup", ".heapsim-dump", "t", "t_pkey", "t_vm"]);
    assert_eq!(folder.list(""), ["pages", "x.sql"]);
    assert_eq!(std::fs::read(folder.path("pages/t_pkey")).unwrap().len(), 2 * 2048);
}

#[test]
fn all_block_sizes_show_the_statements_that_depend_on_them() {
    let script = "CREATE TABLE t (id int);
INSERT INTO t SELECT generate_series(1, 100);
SELECT count(*) FROM t;
SELECT ctid FROM t WHERE id = 100;";
    let folder = Folder::new().with("ctid.sql", script).with("hot.sql", HOT);
    snapshot("commands", "block-size-all", &folder.heapsim("run ctid.sql --block-size all").exits(1).out);
    let same = folder.heapsim("run hot.sql --block-size all").exits(0);
    assert_eq!(same.out, "The output is the same at all six block sizes.\n");
}

#[test]
fn a_violation_is_reported_with_its_row_its_step_and_its_pages() {
    let script = "CREATE TABLE t (id int PRIMARY KEY);\nINSERT INTO t VALUES (1), (2);\nDELETE FROM t WHERE id = 1;\nVACUUM t;";
    let folder = Folder::new().with("x.sql", script);
    snapshot("commands", "report", &folder.heapsim("run x.sql --fault vacuum-skips-an-index").exits(1).err);
    folder.heapsim("run x.sql --fault vacuum-skips-an-index --no-check").exits(0);
}

#[test]
fn the_command_that_fuzz_prints_replays_its_finding() {
    let folder = Folder::new();
    let found = folder.heapsim("fuzz --fault vacuum-skips-an-index --runs 1000").exits(1);
    let replay = found.out.lines().find_map(|line| line.trim().strip_prefix("heapsim replay")).unwrap();
    assert!(folder.heapsim(&format!("replay {replay}")).exits(1).out.contains("violation of index-sound"));
    folder.heapsim(&format!("replay {replay} --expect")).exits(0);
    folder.heapsim(&format!("replay {replay} --no-faults")).exits(0);
    folder.heapsim(&format!("replay {replay} --no-faults --expect")).exits(1);
}

#[test]
fn a_clean_campaign_ends_with_its_table() {
    let folder = Folder::new();
    let text = folder.heapsim("fuzz --runs 60").exits(0).out;
    let first_words: Vec<_> = text.lines().filter_map(|line| line.split_whitespace().next()).collect();
    assert_eq!(
        first_words,
        ["block", "1k", "2k", "4k", "8k", "16k", "32k", "all", "60", "known", "marks", "every"]
    );

    let json = folder.heapsim("fuzz --runs 60 --json").exits(0).json();
    assert_eq!((&json["runs"], &json["distinct_runs"]), (&60.into(), &60.into()));
    assert!(json["statements"].is_u64() && json["steps"].is_u64() && json["seconds"].is_f64());
    assert_eq!(json["violations"], serde_json::json!([]));
    assert!(text.contains(json["digest"].as_str().unwrap()));
    assert!(folder.list("").is_empty());
}

#[test]
fn replay_searches_folders() {
    let ran =
        finish(Folder::new().command("replay --expect --json").arg(in_repository("seeds/faults"))).exits(0);
    assert_eq!(ran.json()["cases"].as_array().unwrap().len(), heapsim::faults().len());
}

#[test]
fn lists_start_each_line_with_a_name() {
    for kind in ["models", "faults", "invariants", "marks", "scopes"] {
        snapshot(
            "commands",
            &format!("list-{kind}"),
            &Folder::new().heapsim(&format!("list {kind}")).exits(0).out,
        );
    }
}

#[test]
fn rust_log_traces_statements() {
    let ran =
        finish(Folder::new().with("hot.sql", HOT).command("run hot.sql").env("RUST_LOG", "debug")).exits(0);
    assert!(ran.err.contains("statement{backend=0 sql=UPDATE t SET v = 1}"), "{}", ran.err);
}

#[test]
fn every_command_has_examples_and_completions() {
    let folder = Folder::new();
    let scripts =
        ["bash", "zsh", "fish"].map(|shell| folder.heapsim(&format!("completions {shell}")).exits(0).out);
    for command in [
        "fuzz",
        "run",
        "replay",
        "explore",
        "diff",
        "instrument",
        "reproduce",
        "export",
        "compare",
        "pages",
        "list",
        "new",
        "completions",
    ] {
        let help = folder.heapsim(&format!("{command} --help")).exits(0).out;
        assert!(help.contains(&format!("Examples:\n  heapsim {command}")), "{help}");
        assert!(scripts.iter().all(|script| script.contains(command) && script.contains("block-size")));
    }
}
