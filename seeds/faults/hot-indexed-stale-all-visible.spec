# heapsim: format 1
# heapsim: model hot-indexed
# heapsim: fault hot-indexed-stale-all-visible
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 13699396756335703440
# heapsim: expect violation answer

setup { CREATE TABLE t (id integer, v integer, k text); }
setup { INSERT INTO t (id, v, k) SELECT g, 0, repeat('k', 1) FROM generate_series(1, 1) AS g; }
setup { CREATE INDEX t_2 ON t (k) WHERE v < 2; }
setup { UPDATE t SET v = 1; }
teardown { DROP TABLE t; }

session a
step a_vacuum { VACUUM t; }

session b
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step b_select { SELECT right(k, 1) FROM t WHERE v < 2; }

permutation a_vacuum b_select
