# heapsim: format 1
# heapsim: model phot-2021
# heapsim: expect violation answer
# The two indexes name the row by different TIDs, so their intersection is empty.

setup { CREATE TABLE t (a int, b int); CREATE INDEX t_a ON t (a); CREATE INDEX t_b ON t (b); }
setup { INSERT INTO t VALUES (0, 0); }
teardown { DROP TABLE t; }

session s
setup { SET enable_seqscan = off; SET enable_indexscan = off; }
step update { UPDATE t SET a = 1; }
step select { SELECT * FROM t WHERE a = 1 AND b = 0; }

permutation update select
