# A snapshot's index and bitmap scans against a key that changes and changes back, and VACUUM.
# The row has already changed each of two keys, so that there is a chain to prune.
setup
{
  CREATE TABLE t (id int PRIMARY KEY, a int, b int);
  CREATE INDEX t_a ON t (a);
  CREATE INDEX t_b ON t (b);
  INSERT INTO t VALUES (1, 0, 0);
}
setup { UPDATE t SET a = 1; }
setup { UPDATE t SET b = 1; }
teardown { DROP TABLE t; }

session reader
setup { SET enable_seqscan = off; BEGIN ISOLATION LEVEL REPEATABLE READ; }
step scan { SELECT b FROM t WHERE a >= 0; SET enable_indexscan = off; }
step intersect { SELECT id FROM t WHERE a = 1 AND b = 1; COMMIT; }

session writer
step update { UPDATE t SET a = 0; }

session vacuumer
step vacuum { VACUUM t; }
