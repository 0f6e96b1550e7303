# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer PRIMARY KEY, a integer, v smallint, k text) WITH (fillfactor = 50); }
setup { CREATE INDEX t_2 ON t (a) WHERE v < 1; }
setup { INSERT INTO t (id, a, v, k) SELECT g, g, 0, repeat('k', 184) FROM generate_series(1, 10) AS g; }
setup { DELETE FROM t WHERE id % 4 = 0; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = 1; }

permutation a_update
