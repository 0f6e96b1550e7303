# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, v smallint, k text) WITH (fillfactor = 50); }
setup { INSERT INTO t (id, v, k) SELECT g, 0, repeat('k', 484) FROM generate_series(1, 4) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = v; }
step a_update2 { UPDATE t SET v = v; }
step a_update3 { UPDATE t SET id = 1; }

permutation a_update a_update2 a_update3
