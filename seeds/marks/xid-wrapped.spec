# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 4294967284
# heapsim: expect holds

setup { CREATE TABLE t (id integer, a integer, v smallint, tags integer[]); }
setup { CREATE INDEX t_2 ON t (a); }
setup { INSERT INTO t (id, a, v, tags) SELECT g, g, 0, ARRAY[g % 3, g % 5] FROM generate_series(1, 3) AS g; }
setup { DELETE FROM t WHERE id IN (1); }
setup { SELECT txid_current() > 0; }
setup { UPDATE t SET tags = tags; }
setup { SELECT txid_current() > 0; }
setup { DELETE FROM t WHERE id % 2 = 0; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = v; }
step a_insert { INSERT INTO t (id, a, v, tags) SELECT g, g, 0, ARRAY[g % 3, g % 5] FROM generate_series(1, 1) AS g; }
step a_update2 { UPDATE t SET v = v; }
step a_insert2 { INSERT INTO t (id, a, v, tags) SELECT g, g, 0, ARRAY[g % 3, g % 5] FROM generate_series(1, 1) AS g; }

permutation a_update a_insert a_update2 a_insert2
