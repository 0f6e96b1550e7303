# heapsim: format 1
# heapsim: model pg18
# heapsim: fault bitmap-skip-fetch
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 18010317742313153428
# heapsim: expect violation answer

setup { CREATE TABLE t (id integer, a integer, k text); }
setup { INSERT INTO t (id, a, k) SELECT g, g, repeat('k', 1608) FROM generate_series(1, 5) AS g; }
setup { CREATE INDEX t_3 ON t (a); }
setup { DELETE FROM t WHERE id BETWEEN 2 AND 5; }
setup { VACUUM (INDEX_CLEANUP off) t; }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_indexscan = off; }
step a_begin { BEGIN; }
step a_declare { DECLARE c NO SCROLL CURSOR FOR SELECT row_number() OVER () FROM t; }
step a_fetch { FETCH 1 FROM c; }
step a_fetch2 { FETCH ALL FROM c; }
teardown { ROLLBACK; }

session b
step b_vacuum { VACUUM t; }

permutation a_begin a_declare a_fetch b_vacuum a_fetch2
