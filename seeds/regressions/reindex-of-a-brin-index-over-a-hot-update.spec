# heapsim: format 2
# heapsim: model pg18
# heapsim: repair brin-summary-skips-hot-updated
# heapsim: block-size 8k
# heapsim: expect holds

setup { CREATE TABLE t (a integer); INSERT INTO t VALUES (2); }
setup { CREATE INDEX t_a ON t USING brin (a); }
teardown { DROP TABLE t; }

session reader
setup { SET enable_seqscan = off; }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1; }
step read { SELECT a FROM t WHERE a = 2; }
teardown { ROLLBACK; }

session writer
step update { UPDATE t SET a = 1; }
step reindex { REINDEX INDEX t_a; }

permutation snapshot update reindex read
