//! Other spellings, and the grouping of operators.

use heapsim_scenario::Statement;

use crate::{queries, statements};

fn assert_same(pairs: &str, prefix: &str) {
    for pair in pairs.trim().lines() {
        let (written, plain) = pair.split_once(" == ").unwrap();
        let read = statements(&format!("{prefix}{written}"));
        assert!(!matches!(read[0], Statement::Rejected { .. }), "{read:?}");
        assert_eq!(read, statements(&format!("{prefix}{plain}")), "{written}");
    }
}

#[test]
fn operators_group_as_in_postgresql() {
    let pairs = "
a OR b AND NOT c = d == a OR (b AND (NOT (c = d)))
a % 10 BETWEEN 1 AND 3 AND b == ((a % 10) BETWEEN 1 AND 3) AND b
a & 16384 > 0 == (a & 16384) > 0
a | b & c << d == ((a | b) & c) << d
a # b + c * d == a # (b + (c * d))
a || b LIKE c || d == (a || b) LIKE (c || d)
a = b IS NULL == (a = b) IS NULL
a IS NULL = b == (a IS NULL) = b
a = b IN (c) == a = (b IN (c))
a IS DISTINCT FROM b = c == a IS DISTINCT FROM (b = c)
a = NOT b = c == a = (NOT (b = c))
a = ANY (b) = c == (a = ANY (b)) = c
~a + b & c == (~(a + b)) & c
-a * b == (-a) * b
-1::text == -(1::text)
a - b - c == (a - b) - c
a<>-1 == a <> (-1)
a+/* sign */-1 == a + (-1)";
    assert_same(pairs, "SELECT ");
}

#[test]
fn expressions_have_other_spellings() {
    let pairs = r#"
1_000, 0x1F, 0o17, 0b11, +2, -(3), - -4 == 1000, 31, 15, 3, 2, -3, 4
E'\101\x42\u00e9\xc3\xa9\'\q\uD83D\uDE00', $q$it's $$ $q$ == 'ABéé''q😀', 'it''s $$ '
CAST(a AS int4), bigint '1', char 'ab', b::char == a::integer, '1'::int8, 'ab'::bpchar, b::character(1)
timestamp with time zone 'x', a::dec(3), a::int ARRAY[2] == 'x'::timestamptz, a::numeric(3, 0), a::int[]
a ISNULL, a NOTNULL, a != b, a = SOME (b) == a IS NULL, a IS NOT NULL, a <> b, a = ANY (b)
current_timestamp, transaction_timestamp() t == now() AS current_timestamp, now() AS t
substring(a FROM 1 FOR 2), public.t.a, ÉA == substring(a, 1, 2), t.a, "Éa"
1 and, 2 "x", U&"d\0061t\+000061" == 1 AS "and", 2 AS x, data"#;
    assert_same(pairs, "SELECT ");
    assert_eq!(statements("SELECT 'a' -- joined\n 'b'"), statements("SELECT 'ab'"));
}

#[test]
fn statements_have_other_spellings() {
    let pairs = "
TABLE public.t == SELECT * FROM t
SELECT ALL a FROM ONLY t x FOR UPDATE OF x LIMIT ALL == SELECT a FROM t AS x FOR UPDATE
SELECT OFFSET 1 ROW FETCH FIRST ROW ONLY == SELECT LIMIT 1 OFFSET 1
INSERT INTO t (SELECT 1) == INSERT INTO t SELECT 1
START TRANSACTION READ WRITE, ISOLATION LEVEL READ UNCOMMITTED == BEGIN ISOLATION LEVEL READ COMMITTED
END WORK; ABORT == COMMIT; ROLLBACK
FETCH c; FETCH NEXT IN c; MOVE FORWARD ALL c == FETCH 1 FROM c; FETCH 1 FROM c; MOVE ALL FROM c
LOCK t == LOCK TABLE t IN ACCESS EXCLUSIVE MODE
SET SESSION lock_timeout TO '1.5 s'; SET enable_sort = 'ye' == SET lock_timeout = 1500; SET enable_sort = on
SET enable_sort TO DEFAULT == RESET enable_sort
VACUUM (FREEZE 1, FULL false, INDEX_CLEANUP, PARALLEL 0) == VACUUM (FREEZE, INDEX_CLEANUP AUTO)
CREATE TABLE t (a int NULL UNIQUE) WITH (fillfactor = '49.6') == CREATE TABLE t (a int, UNIQUE (a)) WITH (fillfactor = 50)
ALTER TABLE t ADD a int UNIQUE == ALTER TABLE t ADD COLUMN a int, ADD UNIQUE (a)";
    assert_same(pairs, "");
}

#[test]
fn long_names_are_cut_between_characters() {
    let kept = "a".repeat(62);
    assert_eq!(statements(&format!("TABLE {kept}é")), statements(&format!("TABLE {kept}")));
}

#[test]
fn settings_that_cannot_matter_are_inert() {
    for sql in ["SET work_mem = '4MB'", "set local jit to off", "RESET synchronous_commit"] {
        assert_eq!(statements(&format!("/* c */ {sql} ;")), [Statement::Inert(sql.to_owned())]);
    }
}

#[test]
fn only_a_syntax_error_takes_the_whole_query() {
    let read = queries("BEGIN \\; SELEC 1 \\; COMMIT; BEGIN \\; SET jit = 2 \\; COMMIT;");
    assert!(matches!(read[0].statements[..], [Statement::Rejected { .. }]));
    assert!(matches!(
        read[1].statements[..],
        [Statement::Begin(None), Statement::Rejected { .. }, Statement::Commit]
    ));
}
