# heapsim: format 1
# heapsim: model phot-2021
# heapsim: expect violation index-complete
# A new index on a points at the root, and the walk from there stops at the hop that changed a.

setup { CREATE TABLE t (a int, b int); CREATE INDEX t_a ON t (a); CREATE INDEX t_b ON t (b); }
setup { INSERT INTO t VALUES (0, 0); }
teardown { DROP TABLE t; }

session s
step update { UPDATE t SET a = 1; }
step build { CREATE INDEX t_ab ON t (a, b); }

permutation update build
