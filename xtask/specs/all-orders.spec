# No permutation line, so all 1,680 orders run: a writer, an old snapshot and VACUUM, over 40 rows.
setup
{
  CREATE TABLE t (id int PRIMARY KEY, a int, v int);
  CREATE INDEX t_a ON t (a);
  INSERT INTO t SELECT g, g, 0 FROM generate_series(1, 40) g;
}
teardown { DROP TABLE t; }

session writer
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step hot { UPDATE t SET v = v + 1 WHERE id <= 10; }
step cold { UPDATE t SET a = a + 100 WHERE id BETWEEN 8 AND 12; }
step delete { DELETE FROM t WHERE id > 35; }

session reader
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; BEGIN ISOLATION LEVEL REPEATABLE READ; }
step first { SELECT count(*), sum(a) FROM t WHERE a > 0; }
step second { SELECT count(*), sum(v) FROM t WHERE id > 0; }
step last { SELECT count(*), sum(a) FROM t WHERE a > 0; COMMIT; }

session vacuumer
step vacuum { VACUUM (TRUNCATE false) t; }
step freeze { VACUUM (FREEZE, TRUNCATE false) t; }
step count { SELECT count(*) FROM t WHERE v + 0 = 0; }
