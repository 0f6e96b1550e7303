# heapsim: format 1
# heapsim: model phot-2021
# heapsim: expect violation index-complete
# The dead root has to stay, and is linked to its successor by an xid that freezing removes.

setup { CREATE TABLE t (a int, b int); CREATE INDEX t_a ON t (a); CREATE INDEX t_b ON t (b); }
setup { INSERT INTO t VALUES (0, 0); }
teardown { DROP TABLE t; }

session s
step update { UPDATE t SET a = 1; }
step freeze { VACUUM FREEZE t; }

permutation update freeze
