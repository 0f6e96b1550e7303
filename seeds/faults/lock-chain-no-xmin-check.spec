# heapsim: format 1
# heapsim: model pg18
# heapsim: fault lock-chain-no-xmin-check
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 15389786629123274253
# heapsim: expect violation lock

setup { CREATE TABLE t (id integer, a integer); }
setup { INSERT INTO t (id, a) SELECT g, g FROM generate_series(1, 2) AS g; }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; UPDATE t SET a = a WHERE id = 2; }
step a_rollback { ROLLBACK; }
step a_begin2 { BEGIN; }
step a_select { SELECT id FROM t WHERE id = 2 FOR KEY SHARE; }
teardown { ROLLBACK; }

session b
step b_insert { INSERT INTO t (id, a) VALUES ('52', '0'); }

session c
step c_vacuum { VACUUM t; }

session d
step d_begin { BEGIN; SELECT id FROM t FOR KEY SHARE NOWAIT; }
teardown { ROLLBACK; }

session witness
step witness { SELECT id FROM t FOR UPDATE SKIP LOCKED; }

permutation d_begin a_begin a_rollback a_begin2 c_vacuum b_insert
  a_select witness
