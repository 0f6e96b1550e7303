# heapsim: format 1
# heapsim: model hot-indexed
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer PRIMARY KEY, v integer, a integer); }
setup { INSERT INTO t (id, v, a) SELECT g, 0, g FROM generate_series(1, 2) AS g; }
setup { CREATE INDEX t_4 ON t (a); }
setup { UPDATE t SET a = 1; }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step a_update { UPDATE t SET v = v WHERE a = 2; }

permutation a_update
