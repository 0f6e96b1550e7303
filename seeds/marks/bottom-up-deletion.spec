# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, v smallint, k text STORAGE PLAIN); }
setup { CREATE INDEX t_2 ON t (k); }
teardown { DROP TABLE t; }

session a
step a_insert { INSERT INTO t (id, v, k) SELECT g, 0, repeat('k', 589) || g::text FROM generate_series(10, 1, -1) AS g; }
step a_update { UPDATE t SET v = v; }
step a_update2 { UPDATE t SET v = v; }

permutation a_insert a_update a_update2
