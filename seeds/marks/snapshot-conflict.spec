# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, v smallint); }
setup { INSERT INTO t (id, v) SELECT g, 0 FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = NULL; }

session b
step b_vacuum { VACUUM t; }
step b_call { CALL heapsim.flush_wal(); CALL heapsim.replay(); }

session c
setup { CALL heapsim.use_standby(); }
step c_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT id FROM t; }
teardown { ROLLBACK; }

permutation c_begin a_update b_vacuum b_call
