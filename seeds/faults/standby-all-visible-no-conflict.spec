# heapsim: format 1
# heapsim: model pg18
# heapsim: fault standby-all-visible-no-conflict
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 17268758816398543148
# heapsim: expect violation vm

setup { CREATE TABLE t (id integer); }
teardown { DROP TABLE t; }

session a
step a_insert { INSERT INTO t (id) SELECT g FROM generate_series(1, 1) AS g; }

session b
step b_vacuum { VACUUM t; }
step b_call { CALL heapsim.flush_wal(); CALL heapsim.replay(); }

session c
setup { CALL heapsim.use_standby(); }
step c_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
teardown { ROLLBACK; }

permutation c_begin a_insert b_vacuum b_call
