# heapsim: format 1
# heapsim: model warm
# heapsim: fault warm-stale-all-visible
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 11609959965093038780
# heapsim: expect violation answer

setup { CREATE TABLE t (id integer, a integer, v smallint, b bigint); }
setup { CREATE INDEX t_2 ON t (a); }
setup { CREATE INDEX t_1 ON t (b, v); }
setup { INSERT INTO t (id, a, v, b) SELECT g, g, 0, g FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step a_update { UPDATE t SET v = 1; }
step a_select { SELECT count(*) FROM t WHERE b IS NOT NULL; }

session b
step b_vacuum { VACUUM (INDEX_CLEANUP off) t; }

permutation a_update b_vacuum a_select
