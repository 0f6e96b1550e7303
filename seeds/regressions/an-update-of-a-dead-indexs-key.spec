# heapsim: format 2
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds
# heapsim: run c_drop until build-phase 2
# heapsim: run a_begin
# heapsim: run b_update
# heapsim: run a_select

setup { CREATE TABLE t (id integer, k text); }
setup { CREATE UNIQUE INDEX t_1 ON t (k); }
setup { INSERT INTO t (id, k) SELECT g, repeat('k', 1) FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1; }
step a_select { SELECT id FROM t FOR KEY SHARE SKIP LOCKED; }
teardown { ROLLBACK; }

session b
step b_update { UPDATE t SET k = repeat('k', 2); }

session c
step c_drop { DROP INDEX CONCURRENTLY IF EXISTS t_1; }

permutation c_drop a_begin b_update a_select
