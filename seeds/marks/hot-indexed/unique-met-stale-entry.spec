# heapsim: format 1
# heapsim: model hot-indexed
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer PRIMARY KEY, k text); }
setup { CREATE INDEX t_3 ON t (k); }
setup { INSERT INTO t (id, k) SELECT g, repeat('k', 1) FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET id = 2; }
step a_insert { INSERT INTO t (id, k) VALUES (1, repeat('k', 1)); }

permutation a_update a_insert
