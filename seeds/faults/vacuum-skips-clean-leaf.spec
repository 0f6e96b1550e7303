# heapsim: format 1
# heapsim: model pg18
# heapsim: fault vacuum-skips-clean-leaf
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 18074745152554691006
# heapsim: expect violation answer

setup { CREATE TABLE t (id integer, a integer, b bigint, k text STORAGE PLAIN); }
setup { CREATE INDEX t_1 ON t (a, k) WHERE b < 2; }
setup { INSERT INTO t (id, a, b, k) SELECT g, g % 4, 1, repeat('k', 1145) || (g + 9)::text FROM generate_series(1, 13) AS g; }
setup { DELETE FROM t WHERE id BETWEEN 3 AND 4; }
setup { VACUUM t; }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step a_update { UPDATE t SET a = a - 1; }
step a_update2 { UPDATE t SET a = a - 1 WHERE b < 2; }

session b
step b_vacuum { VACUUM t; }

session c
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step c_begin { BEGIN; DECLARE c NO SCROLL CURSOR FOR SELECT row_number() OVER () FROM t WHERE b < 2; FETCH 8 FROM c; }
step c_fetch { FETCH ALL FROM c; }
teardown { ROLLBACK; }

permutation a_update c_begin a_update2 b_vacuum c_fetch
