# heapsim: format 1
# heapsim: model pg18
# heapsim: fault hot-chain-follows-locker
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 998514900266826023
# heapsim: expect violation chain

setup { CREATE TABLE t (id integer PRIMARY KEY, a integer, v integer); }
setup { CREATE INDEX t_2 ON t (a); }
setup { INSERT INTO t (id, a, v) SELECT g, g, 0 FROM generate_series(1, 2) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET a = a - 1 WHERE id = 1; }
step a_begin { BEGIN; UPDATE t SET v = v WHERE id = 1; }
step a_rollback { ROLLBACK; }

session b
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step b_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_insert { INSERT INTO t (id, a, v) VALUES (3, 1, 0); }
step b_update { UPDATE t SET v = NULL WHERE id = 2; }
step b_select { SELECT id FROM t WHERE id = 1 FOR KEY SHARE SKIP LOCKED; }
teardown { ROLLBACK; }

session c
step c_vacuum { VACUUM t; }

permutation b_begin b_insert a_update a_begin a_rollback c_vacuum
  b_update b_select
