# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, k text) WITH (fillfactor = 10); }
setup { INSERT INTO t (id, k) SELECT g, repeat('k', 0) FROM generate_series(1, 24) AS g; }
setup { CREATE INDEX t_3 ON t (k); }
setup { DELETE FROM t WHERE id > 1; }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step a_begin { BEGIN; }
step a_declare { DECLARE paused NO SCROLL CURSOR FOR SELECT row_number() OVER () FROM t; }
step a_fetch { FETCH 1 FROM paused; }
teardown { ROLLBACK; }

session b
step b_vacuum { VACUUM t; }

permutation a_begin a_declare a_fetch b_vacuum
