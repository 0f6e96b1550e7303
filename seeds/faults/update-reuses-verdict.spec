# heapsim: format 1
# heapsim: model pg18
# heapsim: fault update-reuses-verdict
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 12671394942373533240
# heapsim: expect violation index-complete

setup { CREATE TABLE t (id integer, a integer); }
setup { CREATE INDEX t_4 ON t (a); }
setup { INSERT INTO t (id, a) SELECT g, g FROM generate_series(1, 2) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET a = 1; }

session witness
setup { SET enable_seqscan = off; }
step witness { SELECT ctid, id FROM t WHERE a > 1; }

permutation a_update witness
