# heapsim: format 1
# heapsim: model pg18
# heapsim: fault standby-ios-no-pin-scan
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 1019177731548968236
# heapsim: expect violation answer

setup { CREATE EXTENSION IF NOT EXISTS btree_gist; }
setup { CREATE TABLE t (id integer, b bigint) WITH (fillfactor = 10); }
setup { INSERT INTO t (id, b) SELECT g, g FROM generate_series(-16, 0) AS g; }
setup { INSERT INTO t (id, b) SELECT g, g FROM generate_series(1, 3) AS g; }
setup { CREATE INDEX t_1 ON t USING gist (b); }
setup { VACUUM t; }
setup { DELETE FROM t WHERE id > 0 AND id % 2 = 0; }
teardown { DROP TABLE t; }

session a
step a_vacuum { VACUUM t; }

session b
setup { CALL heapsim.use_standby(); SET enable_seqscan = off; SET enable_bitmapscan = off; }
step b_begin { BEGIN; }
step b_declare { DECLARE paused NO SCROLL CURSOR FOR SELECT row_number() OVER () FROM t; }
step b_fetch { FETCH 1 FROM paused; }
step b_fetch2 { FETCH ALL FROM paused; }
teardown { ROLLBACK; }

session c
step c_call { CALL heapsim.flush_wal(); CALL heapsim.replay(); }

permutation a_vacuum b_begin b_declare b_fetch c_call b_fetch2
