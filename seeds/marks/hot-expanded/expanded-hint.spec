# heapsim: format 1
# heapsim: model hot-expanded
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, k text, n numeric); }
setup { CREATE INDEX t_2 ON t (n); }
setup { INSERT INTO t (id, k, n) SELECT g, repeat('k', 1422), round(g::numeric, g) FROM generate_series(1, 3) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET n = n; }

permutation a_update
