# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, v smallint, k text); }
setup { CREATE INDEX t_2 ON t (k) WHERE v < 1; }
setup { INSERT INTO t (id, v, k) SELECT g, 0, 1::text FROM generate_series(1, 1) AS g; }
setup { VACUUM t; }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step a_select { SELECT right(k, 1) FROM t WHERE v < 1; }

permutation a_select
