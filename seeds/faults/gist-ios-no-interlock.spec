# heapsim: format 1
# heapsim: model pg18
# heapsim: fault gist-ios-no-interlock
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 5387853086719551108
# heapsim: expect violation answer

setup { CREATE EXTENSION IF NOT EXISTS btree_gist; }
setup { CREATE TABLE t (id integer, a integer) WITH (fillfactor = 10); }
setup { CREATE INDEX t_2 ON t USING gist (a); }
setup { INSERT INTO t (id, a) SELECT g, g FROM generate_series(1, 25) AS g; }
setup { VACUUM t; }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step a_begin { BEGIN; INSERT INTO t (id, a) VALUES (1, 1); }
step a_rollback { ROLLBACK; }
step a_begin2 { BEGIN; }
step a_declare { DECLARE paused NO SCROLL CURSOR FOR SELECT a FROM t; }
step a_fetch { FETCH 1 FROM paused; }
step a_fetch2 { FETCH ALL FROM paused; }
teardown { ROLLBACK; }

session b
step b_vacuum { VACUUM t; }

permutation a_begin a_rollback a_begin2 a_declare a_fetch b_vacuum
  a_fetch2
