# heapsim: format 1
# heapsim: model pg18
# heapsim: fault standby-uses-newer-index
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 5450307372149598645
# heapsim: expect violation answer

setup { CREATE TABLE t (id integer, flag boolean, v integer); }
setup { INSERT INTO t (id, flag, v) SELECT g, g = 0, 0 FROM generate_series(1, 1) AS g; }
setup { CREATE INDEX t_4 ON t (flag) WHERE v < 2; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = 1; }
step a_create { CREATE INDEX t_5 ON t (flag); }

session b
setup { CALL heapsim.use_standby(); SET enable_seqscan = off; SET enable_bitmapscan = off; }
step b_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step b_select { SELECT row_number() OVER () FROM t; }
teardown { ROLLBACK; }

session c
step c_call { CALL heapsim.replay(); }

permutation b_begin a_update a_create c_call b_select
