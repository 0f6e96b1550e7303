# heapsim: format 1
# heapsim: model pg18
# heapsim: fault standby-ios-no-pin-scan
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 1165968591888760992
# heapsim: expect violation answer

setup { CREATE EXTENSION IF NOT EXISTS btree_gist; }
setup { CREATE TABLE t (id integer, a integer) WITH (fillfactor = 10); }
setup { INSERT INTO t (id, a) SELECT g, g FROM generate_series(-28, 0) AS g; }
setup { CREATE INDEX t_3 ON t USING gist (a); }
setup { INSERT INTO t (id, a) SELECT g, g FROM generate_series(1, 1) AS g; }
setup { VACUUM t; }
setup { DELETE FROM t WHERE id BETWEEN 1 AND 1; }
setup { VACUUM t; }
teardown { DROP TABLE t; }

session a
step a_call { CALL heapsim.flush_wal(); CALL heapsim.replay(); }

session b
setup { CALL heapsim.use_standby(); }
step b_begin { BEGIN; }
step b_declare { DECLARE paused NO SCROLL CURSOR FOR SELECT row_number() OVER () FROM t WHERE a IS NOT NULL; }
step b_fetch { FETCH 1 FROM paused; }
step b_fetch2 { FETCH ALL FROM paused; }
teardown { ROLLBACK; }

permutation b_begin b_declare b_fetch a_call b_fetch2
