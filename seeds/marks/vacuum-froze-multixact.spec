# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, v smallint); }
setup { INSERT INTO t (id, v) SELECT g, 0 FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; }
step a_select { SELECT id FROM t FOR KEY SHARE; }
step a_savepoint { SAVEPOINT attempt; UPDATE t SET v = NULL; }
step a_rollback { ROLLBACK; }

session b
step b_vacuum { VACUUM t; }

permutation a_begin a_select a_savepoint a_rollback b_vacuum
