# heapsim: format 1
# heapsim: model phot
# heapsim: fault phot-stale-all-visible
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 14970076879386038194
# heapsim: expect violation answer

setup { CREATE TABLE t (id integer PRIMARY KEY, v integer, k text); }
setup { INSERT INTO t (id, v, k) SELECT g, 0, repeat('k', 0) FROM generate_series(1, 1) AS g; }
setup { CREATE INDEX t_4 ON t (k) WHERE v < 1; }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step a_update { UPDATE t SET v = 1; }
step a_select { SELECT right(k, 1) FROM t WHERE v < 1; }

session b
step b_vacuum { VACUUM t; }

permutation a_update b_vacuum a_select
