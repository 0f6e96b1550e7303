# heapsim: format 2
# heapsim: model pg18
# heapsim: fault rewrite-loses-row
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect violation retain

setup { CREATE TABLE t (id integer PRIMARY KEY, v integer); }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; }
step a_insert { INSERT INTO t VALUES (1, 0); }
step a_savepoint { SAVEPOINT attempt; }
step a_update { UPDATE t SET v = 1; }
step a_rollback { ROLLBACK TO SAVEPOINT attempt; }
step a_cluster { CLUSTER t USING t_pkey; }
step a_select { SELECT id FROM t; }
teardown { ROLLBACK; }

permutation a_begin a_insert a_savepoint a_update a_rollback a_cluster a_select
