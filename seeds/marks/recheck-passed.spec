# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds
# heapsim: run b_begin
# heapsim: run a_update
# heapsim: run b_rollback
# heapsim: run b_update

setup { CREATE TABLE t (id integer, v smallint); }
setup { INSERT INTO t (id, v) SELECT g, 0 FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = v; }

session b
step b_begin { BEGIN; UPDATE t SET v = v; }
step b_rollback { ROLLBACK; }
step b_update { UPDATE t SET v = NULL; }

permutation b_begin a_update b_rollback b_update
