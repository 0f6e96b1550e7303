//! Running files as people write them: regression tests, psql's includes, and what is not modelled.

use crate::support::Folder;

const TEST: &str = "-- a comment\nCREATE TABLE t (id int);\n\nSELECT 1 / id FROM (VALUES (0)) v(id);\nSELECT count(*) FROM t;\n";
const RESULT: &str = "-- a comment\nCREATE TABLE t (id int);\nSELECT 1 / id FROM (VALUES (0)) v(id);\nERROR:  division by zero\n\
                      SELECT count(*) FROM t;\n count \n-------\n     0\n(1 row)\n\n";

#[test]
fn regress_prints_the_input_with_its_output_and_errors() {
    assert_eq!(Folder::new().with("t.sql", TEST).heapsim("run t.sql --regress").exits(0).out, RESULT);
}

#[test]
fn an_expected_file_is_compared_at_every_size() {
    let folder = Folder::new()
        .with("t.sql", TEST)
        .with("right.out", RESULT)
        .with("wrong.out", RESULT.replace("  0", "  7"));
    folder.heapsim("run t.sql --regress --expected right.out --block-size all").exits(0);
    let diff = folder.heapsim("run t.sql --regress --expected wrong.out").exits(1).out;
    assert!(diff.contains("\n-     7\n+     0\n"), "{diff}");
}

const LACKING: &str = "CREATE ROLE r;\nSELECT 'kept';\nBEGIN ISOLATION LEVEL SERIALIZABLE;\n";

#[test]
fn a_refusal_lists_all_that_a_file_lacks() {
    let ran = Folder::new().with("t.sql", LACKING).heapsim("run t.sql").exits(2);
    assert_eq!(ran.out, "");
    assert!(["t.sql:1:", "t.sql:3:", "SERIALIZABLE"].iter().all(|it| ran.err.contains(it)), "{}", ran.err);
}

#[test]
fn the_rest_of_a_file_can_be_run() {
    let ran = Folder::new().with("t.sql", LACKING).heapsim("run t.sql --skip-unsupported").exits(3);
    assert!(
        ran.out.contains(" kept\n") && [&ran.out, &ran.err].iter().any(|it| it.contains("SERIALIZABLE")),
        "{}",
        ran.out
    );
}

#[test]
fn only_a_file_beside_the_script_is_included() {
    let folder = Folder::new()
        .with("part.sql", "SELECT 'part';")
        .with("a.sql", "\\i part.sql\n")
        .with("b.sql", "\\i ../part.sql\n");
    assert!(folder.heapsim("run a.sql").exits(0).out.contains(" part\n"));
    assert!(folder.heapsim("run b.sql").exits(2).err.contains("b.sql:1:"));
    let looped = Folder::new().with("a.sql", "\\i a.sql\n").heapsim("run a.sql").exits(2);
    assert!(looped.err.contains("16"), "{}", looped.err);
}

#[test]
fn endless_recursion_ends_at_its_limit() {
    let script = "CREATE FUNCTION f(n int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN RETURN f(n + 1); END $$; SELECT f(0);";
    let ran = Folder::new().with("t.sql", script).heapsim("run t.sql");
    assert!(ran.err.contains("64") && ran.status <= 2, "{}", ran.err);
}

#[test]
fn a_scan_that_a_function_or_a_join_makes_is_checked() {
    let setup = "CREATE TABLE t (b bigint); INSERT INTO t VALUES (4294967296); CREATE INDEX ON t USING hash (b); SET enable_seqscan = off;
                 CREATE FUNCTION f() RETURNS bigint LANGUAGE sql AS 'SELECT b FROM t WHERE b = 1';";
    for query in
        ["SELECT f();", "SELECT b FROM generate_series(1, 1) g, LATERAL (SELECT b FROM t WHERE b = g) s;"]
    {
        let folder = Folder::new().with("t.sql", format!("{setup} {query}"));
        folder.heapsim("run t.sql").exits(0);
        let ran = folder.heapsim("run t.sql --fault hash-scan-no-recheck").exits(1);
        assert!(ran.err.contains("violation of answer"), "{}", ran.err);
    }
}
