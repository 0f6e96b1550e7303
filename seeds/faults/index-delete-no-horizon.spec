# heapsim: format 1
# heapsim: model pg18
# heapsim: fault index-delete-no-horizon
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 1941426472705316433
# heapsim: expect violation index-complete

setup { CREATE TABLE t (id integer PRIMARY KEY, k text STORAGE EXTERNAL, a integer, code character(3)); }
setup { CREATE INDEX t_3 ON t (code); }
setup { INSERT INTO t (id, k, a, code) SELECT g, repeat('k', 1786), g, g::text FROM generate_series(1, 2) AS g; }
setup { CREATE INDEX t_2 ON t (a) INCLUDE (k); }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET id = 3 WHERE id = 1; }

session b
step b_update { UPDATE t SET code = 1::text; }

session c
setup { CALL heapsim.use_standby(); }
step c_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT id FROM t; }
teardown { ROLLBACK; }

session d
step d_call { CALL heapsim.replay(); }

permutation a_update c_begin b_update d_call
