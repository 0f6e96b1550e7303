//! What is not modelled is refused by name, at its place.

use crate::refusal;

/// A caret stands before the token that the refusal points at, and the feature follows `=>`.
const CASES: &str = r#"
BEGIN ISOLATION LEVEL ^SERIALIZABLE => SERIALIZABLE isolation
SET ^default_transaction_isolation = serializable => SERIALIZABLE isolation
BEGIN ^READ ONLY => READ ONLY transactions
COMMIT ^AND CHAIN => AND CHAIN
^PREPARE TRANSACTION 'x' => two-phase commit
SELECT ^DISTINCT ON (a) a FROM t => DISTINCT ON
SELECT 1 ^INTO u => SELECT INTO
SELECT * FROM t ^TABLESAMPLE system (1) => TABLESAMPLE
SELECT * FROM t FOR UPDATE OF ^u => locking anything but the table in FROM
SELECT count(*) ^OVER (ORDER BY a) FROM t => windows other than OVER ()
SELECT 'a' ^~ 'b' => operator ~
SELECT 'a' ^COLLATE "C" => COLLATE
SELECT 'a' LIKE 'b' ^ESCAPE '!' => LIKE with ESCAPE
SELECT a[1^:2] FROM t => array slices
SELECT ^interval '1 day' => type interval
SELECT 'a'::^"char" => type "char"
SELECT ^E'\xff' => escapes that do not spell UTF-8 text
DELETE FROM ^pg_stat_user_tables => system catalogs (pg_stat_user_tables)
SELECT * FROM ^other.t => schemas other than public (other)
UPDATE t SET a = 1 RETURNING ^old.a => OLD and NEW in RETURNING
INSERT INTO t VALUES (1), (2) ^LIMIT 1 => clauses after VALUES
^MERGE INTO t USING u ON true WHEN MATCHED THEN DELETE => MERGE
VACUUM (FREEZE, ^VERBOSE) t => VACUUM VERBOSE
EXPLAIN ^SELECT 1 => EXPLAIN without COSTS OFF
EXPLAIN ^(COSTS OFF, ANALYZE) SELECT 1 => EXPLAIN ANALYZE without TIMING OFF, SUMMARY OFF and BUFFERS OFF
EXPLAIN (COSTS OFF, ^FORMAT JSON) SELECT 1 => EXPLAIN FORMAT
DECLARE c CURSOR ^WITH HOLD FOR SELECT 1 => cursors WITH HOLD
CREATE TABLE t (a int UNIQUE ^DEFERRABLE) => deferrable constraints
CREATE TABLE t (a int) WITH (^toast_tuple_target = 128) => storage parameter toast_tuple_target
CREATE INDEX ON t (a ^text_pattern_ops) => operator classes
CREATE INDEX ON t USING ^spgist (a) => index method spgist
CREATE UNIQUE INDEX ON t (a) ^NULLS NOT DISTINCT => NULLS NOT DISTINCT
CREATE EXTENSION ^hstore => extension hstore
CREATE FUNCTION f() RETURNS trigger ^AS $$BEGIN NEW.a := random(); RETURN NEW; END$$ => functions in other languages than SQL and PL/pgSQL
SET ^work_mem2 = 1 => setting work_mem2
SET ^work_mem = '64kB' => setting work_mem to 64kB
SET ^synchronous_commit = off => setting synchronous_commit to off
COPY t FROM ^'/tmp/rows' => COPY from a file
COPY t FROM ^PROGRAM 'true' => COPY from a program
COPY t ^TO stdout => COPY TO
^\x auto => psql's \x auto
^\echo `date` => shell commands in backquotes
SELECT * FROM a ^RIGHT JOIN b ON true => RIGHT JOIN
WITH w AS (^DELETE FROM t) SELECT 1 => writes in WITH
SELECT (^f(1)).a => function f
CREATE ^ROLE r => CREATE ROLE
CREATE TABLE t (a int, b int ^GENERATED ALWAYS AS (a) STORED) => generated columns
SELECT * FROM ^pg_proc => system catalogs (pg_proc)
^\copy t from x => psql's \copy
"#;

#[test]
fn each_feature_is_named() {
    for case in CASES.trim().lines() {
        let (marked, feature) = case.split_once(" => ").unwrap();
        let column = marked.find('^').unwrap() + 1;
        let script = format!("SELECT 1;\n\n{}\n", marked.replace('^', ""));
        assert_eq!(refusal(&script), format!("3:{column}: not supported: {feature}"), "{marked}");
    }
}

#[test]
fn positions_survive_what_psql_leaves_out() {
    let script = "SELECT\u{A0}'é',\n\n\n\\echo hello\n  1 \\; SELECT\u{A0}\u{A0}1 INTO t";
    assert_eq!(refusal(script), "5:18: not supported: SELECT INTO");
}
