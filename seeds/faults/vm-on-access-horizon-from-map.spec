# heapsim: format 1
# heapsim: model vm-on-access
# heapsim: fault vm-on-access-horizon-from-map
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 6625100046451561602
# heapsim: expect violation retain

setup { CREATE TABLE t (id integer); }
setup { INSERT INTO t (id) SELECT g FROM generate_series(1, 2) AS g; }
teardown { DROP TABLE t; }

session a
step a_delete { DELETE FROM t WHERE id BETWEEN 1 AND 1; }

session b
step b_vacuum { VACUUM t; }
step b_call { CALL heapsim.flush_wal(); CALL heapsim.replay(); }

session c
setup { CALL heapsim.use_standby(); }
step c_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT ctid FROM t; }
teardown { ROLLBACK; }

permutation c_begin a_delete b_vacuum b_call
