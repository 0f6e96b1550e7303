# heapsim: format 1
# heapsim: model hot-expanded
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, k text); }
setup { CREATE INDEX t_3 ON t (k); }
setup { INSERT INTO t (id, k) SELECT g, repeat('k', 2081) || (g + 1000)::text FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET k = repeat('k', 2081) || (id + 1000)::text; }

permutation a_update
