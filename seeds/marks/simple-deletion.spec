# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer PRIMARY KEY, v smallint, k text); }
setup { INSERT INTO t (id, v, k) SELECT g, 0, repeat('k', 54) FROM generate_series(1, 154) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = v; }
step a_update2 { UPDATE t SET k = 1::text; }

permutation a_update a_update2
