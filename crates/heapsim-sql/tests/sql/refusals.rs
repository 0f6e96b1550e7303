//! What is not modelled is refused by name, at its place.

use crate::refusal;

/// A caret stands before the token that the refusal points at, and the feature follows `=>`.
const CASES: &str = r#"
BEGIN ISOLATION LEVEL ^SERIALIZABLE => SERIALIZABLE isolation
SET ^default_transaction_isolation = serializable => SERIALIZABLE isolation
BEGIN ^READ ONLY => READ ONLY transactions
COMMIT ^AND CHAIN => AND CHAIN
^PREPARE TRANSACTION 'x' => two-phase commit
SELECT * FROM a^, b => joins
SELECT * FROM a ^LEFT JOIN b ON true => joins
SELECT * FROM generate_series(1, 2), ^t => joins
UPDATE a SET x = 1 ^FROM b => joins (UPDATE with FROM)
DELETE FROM a ^USING b => joins (DELETE with USING)
SELECT (^SELECT 1) => subqueries
SELECT 1 IN (^SELECT 1) => subqueries
SELECT ^EXISTS (SELECT 1) => subqueries
SELECT * FROM ^(SELECT 1) s => subqueries
^WITH w AS (SELECT 1) TABLE w => WITH queries (CTEs)
SELECT 1 ^UNION SELECT 2 => UNION
SELECT ^DISTINCT ON (a) a FROM t => DISTINCT ON
SELECT 1 ^INTO u => SELECT INTO
SELECT * FROM t ^TABLESAMPLE system (1) => TABLESAMPLE
SELECT * FROM t FOR UPDATE OF ^u => locking anything but the table in FROM
SELECT count(*) ^OVER (ORDER BY a) FROM t => windows other than OVER ()
SELECT array_agg(a ^ORDER BY a) FROM t => ORDER BY within an aggregate
SELECT ^pg_sleep(1) => function pg_sleep
SELECT ^bt_metap('i') => function bt_metap outside FROM
SELECT * FROM ^unnest(ARRAY[1]) => function unnest in FROM
SELECT 'a' ^~ 'b' => operator ~
SELECT 'a' ^COLLATE "C" => COLLATE
SELECT 'a' LIKE 'b' ^ESCAPE '!' => LIKE with ESCAPE
SELECT a[1^:2] FROM t => array slices
SELECT (1^, 2) => row constructors
SELECT ^interval '1 day' => type interval
SELECT 'a'::^"char" => type "char"
SELECT ^B'1' => bit strings
SELECT ^$1 => parameters such as $1
SELECT ^E'\xff' => escapes that do not spell UTF-8 text
SELECT * FROM ^pg_class => system catalogs (pg_class)
DELETE FROM ^pg_stat_user_tables => system catalogs (pg_stat_user_tables)
SELECT * FROM ^other.t => schemas other than public (other)
UPDATE t SET ^(a, b) = (1, 2) => assignment to a list of columns
UPDATE t SET a = 1 ^WHERE CURRENT OF c => WHERE CURRENT OF
UPDATE t SET a = 1 RETURNING ^old.a => OLD and NEW in RETURNING
INSERT INTO t VALUES (1), (2) ^LIMIT 1 => clauses after VALUES
^MERGE INTO t USING u ON true WHEN MATCHED THEN DELETE => MERGE
^ANALYZE t => ANALYZE
VACUUM ^FULL t => VACUUM FULL
VACUUM (FREEZE, ^VERBOSE) t => VACUUM VERBOSE
VACUUM FREEZE ^ANALYZE t => VACUUM ANALYZE
EXPLAIN ^SELECT 1 => EXPLAIN without COSTS OFF
EXPLAIN (COSTS OFF, ^ANALYZE) SELECT 1 => EXPLAIN ANALYZE
EXPLAIN (COSTS OFF, ^FORMAT JSON) SELECT 1 => EXPLAIN FORMAT
DECLARE c ^SCROLL CURSOR FOR SELECT 1 => SCROLL cursors
DECLARE c CURSOR ^WITH HOLD FOR SELECT 1 => cursors WITH HOLD
FETCH ^-1 FROM c => backward fetches
FETCH ^0 FROM c => fetching the current row again
CREATE ^TEMP TABLE t (a int) => temporary relations
CREATE ^UNLOGGED TABLE t (a int) => unlogged relations
CREATE TABLE t (a ^serial) => type serial
CREATE TABLE t (a ^bigint[]) => type bigint[]
CREATE TABLE t (a int ^CHECK (a > 0)) => CHECK constraints
CREATE TABLE t (a int ^REFERENCES u) => foreign keys
CREATE TABLE t (a int UNIQUE ^DEFERRABLE) => deferrable constraints
CREATE TABLE t (a int) ^PARTITION BY RANGE (a) => partitioned tables
CREATE TABLE t (a int) WITH (^toast_tuple_target = 128) => storage parameter toast_tuple_target
CREATE TABLE t ^AS SELECT 1 => CREATE TABLE AS
CREATE INDEX ON t (a ^text_pattern_ops) => operator classes
CREATE INDEX ON t USING ^spgist (a) => index method spgist
CREATE UNIQUE INDEX ON t (a) ^NULLS NOT DISTINCT => NULLS NOT DISTINCT
CREATE ^VIEW v AS SELECT 1 => CREATE VIEW
CREATE EXTENSION ^hstore => extension hstore
CREATE TRIGGER g ^AFTER UPDATE ON t EXECUTE FUNCTION f() => triggers other than BEFORE UPDATE .. FOR EACH ROW
CREATE FUNCTION f() RETURNS trigger AS $$BEGIN NEW.a := ^random(); RETURN NEW; END$$ => function random
ALTER TABLE t ^DROP COLUMN a => ALTER TABLE .. DROP
SET ^work_mem2 = 1 => setting work_mem2
SET ^work_mem = '64kB' => setting work_mem to 64kB
SET ^synchronous_commit = off => setting synchronous_commit to off
COPY t FROM ^'/tmp/rows' => COPY from a file
COPY t FROM ^PROGRAM 'true' => COPY from a program
COPY t ^TO stdout => COPY TO
^\set n 1 => psql's \set
SELECT 1 ^\gset => psql's \gset
^\x auto => psql's \x auto
^\echo `date` => shell commands in backquotes
SELECT ^:n => psql variables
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
    let script = "SELECT\u{A0}'é',\n\n\n\\echo hello\n  1 \\; SELECT\u{A0}\u{A0}1 UNION SELECT 2";
    assert_eq!(refusal(script), "5:18: not supported: UNION");
}

#[test]
fn a_trigger_function_may_only_assign_and_return() {
    let script =
        "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $f$\nBEGIN\n  RAISE NOTICE 'x';\nEND $f$";
    assert_eq!(
        refusal(script),
        "3:3: not supported: trigger functions that do more than assign to NEW and return it"
    );
}
