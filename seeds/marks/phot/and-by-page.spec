# heapsim: format 1
# heapsim: model phot
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, b bigint, v smallint); }
setup { INSERT INTO t (id, b, v) SELECT g, g, 0 FROM generate_series(1, 1) AS g; }
setup { CREATE INDEX t_2 ON t (id); }
setup { CREATE INDEX t_3 ON t (b); }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_indexscan = off; }
step a_update { UPDATE t SET v = v WHERE b = 1 AND id = 1; }

permutation a_update
