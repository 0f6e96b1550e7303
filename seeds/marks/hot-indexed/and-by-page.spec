# heapsim: format 1
# heapsim: model hot-indexed
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, a integer, b bigint, v smallint); }
setup { INSERT INTO t (id, a, b, v) SELECT g, g, g % 1, 0 FROM generate_series(1, 2) AS g; }
setup { CREATE INDEX t_1 ON t (a); }
setup { CREATE INDEX t_2 ON t (id); }
setup { CREATE INDEX t_3 ON t (b); }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_indexscan = off; }
step a_update { UPDATE t SET a = 1; }
step a_update2 { UPDATE t SET v = v WHERE b = 1 % 1 AND id = 1; }

permutation a_update a_update2
