# heapsim: format 1
# heapsim: model pg18
# heapsim: fault btree-ios-drops-pin
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 14970076879386038194
# heapsim: expect violation answer

setup { CREATE TABLE t (id integer, k text) WITH (fillfactor = 10); }
setup { INSERT INTO t (id, k) SELECT g, g::text FROM generate_series(1, 12) AS g; }
setup { CREATE INDEX t_3 ON t (k); }
setup { VACUUM t; }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step a_update { UPDATE t SET k = repeat('k', 0); }
step a_begin { BEGIN; }
step a_declare { DECLARE paused NO SCROLL CURSOR FOR SELECT row_number() OVER () FROM t; }
step a_fetch { FETCH 1 FROM paused; }
step a_fetch2 { FETCH ALL FROM paused; }
teardown { ROLLBACK; }

session b
step b_vacuum { VACUUM t; }

permutation a_update a_begin a_declare a_fetch b_vacuum a_fetch2
