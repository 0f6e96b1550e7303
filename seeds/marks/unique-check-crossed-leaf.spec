# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, a integer, k text STORAGE PLAIN); }
setup { CREATE UNIQUE INDEX t_2 ON t (k DESC, id); }
setup { INSERT INTO t (id, a, k) SELECT g, g, repeat('k', 1589) || (g + 1000)::text FROM generate_series(1, 7) AS g; }
setup { DELETE FROM t WHERE k = repeat('k', 1589) || (1 + 1000)::text; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET a = NULL; }

session b
step b_update { UPDATE t SET k = repeat('k', 1589) || (4 + 1000)::text; }

permutation b_update a_update
