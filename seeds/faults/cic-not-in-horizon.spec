# heapsim: format 1
# heapsim: model pg18
# heapsim: fault cic-not-in-horizon
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 8180249932737966235
# heapsim: expect violation retain
# heapsim: run b_begin
# heapsim: run a_create
# heapsim: run b_rollback
# heapsim: run b_insert
# heapsim: run a_create until build-read-page
# heapsim: run b_update
# heapsim: run b_update2

setup { CREATE TABLE t (id integer, a integer, v smallint, k text STORAGE PLAIN); }
teardown { DROP TABLE t; }

session a
step a_create { CREATE INDEX CONCURRENTLY t_3 ON t (a); }

session b
step b_begin { BEGIN; INSERT INTO t (id, a, v, k) SELECT g, g, 0, repeat('k', 1) FROM generate_series(1, 1) AS g; }
step b_rollback { ROLLBACK; }
step b_insert { INSERT INTO t (id, a, v, k) SELECT g, g, 0, repeat('k', 2005) FROM generate_series(1, 2) AS g; }
step b_update { UPDATE t SET v = v; }
step b_update2 { UPDATE t SET v = v; }

permutation b_begin a_create b_rollback b_insert b_update b_update2
