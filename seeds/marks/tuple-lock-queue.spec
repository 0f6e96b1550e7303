# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, v smallint); }
setup { INSERT INTO t (id, v) SELECT g, 0 FROM generate_series(1, 2) AS g; }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; UPDATE t SET v = NULL; }
teardown { ROLLBACK; }

session b
step b_update { UPDATE t SET v = v WHERE id = 2; }

session c
step c_update { UPDATE t SET v = v WHERE id = 2; }

permutation a_begin c_update b_update
