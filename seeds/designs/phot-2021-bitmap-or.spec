# heapsim: format 1
# heapsim: model phot-2021
# heapsim: expect violation answer
# The walk from the entry for a = 1 stops at the hop that changed b.

setup { CREATE TABLE t (a int, b int); CREATE INDEX t_a ON t (a); CREATE INDEX t_b ON t (b); }
setup { INSERT INTO t VALUES (0, 0); }
teardown { DROP TABLE t; }

session s
setup { SET enable_seqscan = off; SET enable_indexscan = off; }
step one { UPDATE t SET a = 1; }
step two { UPDATE t SET b = 2; }
step select { SELECT * FROM t WHERE a = 1 OR b = 9; }

permutation one two select
