# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, v smallint, code character(3)); }
setup { INSERT INTO t (id, v, code) SELECT g, 0, g::text FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = v; }

session b
step b_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT code FROM t; }
step b_select { SELECT id FROM t FOR SHARE; }
teardown { ROLLBACK; }

permutation b_begin a_update b_select
