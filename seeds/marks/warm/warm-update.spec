# heapsim: format 1
# heapsim: model warm
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer PRIMARY KEY, n numeric); }
setup { CREATE INDEX t_2 ON t (n); }
setup { INSERT INTO t (id, n) SELECT g, round(g::numeric, g) FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET n = NULL; }

permutation a_update
