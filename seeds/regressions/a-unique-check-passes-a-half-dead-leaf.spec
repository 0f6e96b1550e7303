# heapsim: format 2
# heapsim: model pg18
# heapsim: block-size 1k
# heapsim: next-xid 1000
# heapsim: expect holds
# heapsim: run b_begin
# heapsim: run b_update
# heapsim: run b_update2
# heapsim: run b_rollback
# heapsim: run c_vacuum until vacuum-unlink-leaf
# heapsim: run a_update
# heapsim: run b_insert

setup { CREATE TABLE t (id integer, a integer, v smallint, k bpchar STORAGE PLAIN, pad text STORAGE PLAIN); }
setup { INSERT INTO t (id, a, v, k, pad) SELECT g, g, 0, (repeat('k', 256) || (g + 1000)::text)::bpchar, repeat('x', 29) FROM generate_series(1, 2) AS g; }
setup { CREATE UNIQUE INDEX t_1 ON t (k); }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET pad = repeat('y', 10); }

session b
step b_begin { BEGIN; }
step b_update { UPDATE t SET v = v; }
step b_update2 { UPDATE t SET id = id; }
step b_rollback { ROLLBACK; }
step b_insert { INSERT INTO t (id, a, v, k, pad) VALUES (1, 1, 0, (repeat('k', 256) || (1 + 1000)::text)::bpchar, repeat('x', 1)); }

session c
step c_vacuum { VACUUM t; }

permutation b_begin b_update b_update2 b_rollback c_vacuum a_update
  b_insert
