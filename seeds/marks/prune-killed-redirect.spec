# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, v smallint, tags integer[]) WITH (fillfactor = 10); }
setup { INSERT INTO t (id, v, tags) SELECT g, 0, ARRAY[g % 3, g % 5] FROM generate_series(1, 8) AS g; }
setup { UPDATE t SET tags = tags; }
setup { DELETE FROM t WHERE id % 2 = 0; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = v; }
step a_update2 { UPDATE t SET v = v; }

permutation a_update a_update2
