# heapsim: format 1
# heapsim: model hot-indexed
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer PRIMARY KEY, a integer, pad text); }
setup { INSERT INTO t (id, a, pad) SELECT g, g, repeat('x', 1) FROM generate_series(1, 2) AS g; }
setup { CREATE INDEX t_4 ON t (a); }
setup { UPDATE t SET a = id + 1; }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step a_update { UPDATE t SET pad = repeat('y', 1) WHERE a = 15 % 6; }

permutation a_update
