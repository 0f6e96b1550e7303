# heapsim: format 1
# heapsim: model warm
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, b smallint); }
setup { CREATE INDEX t_2 ON t (b); }
teardown { DROP TABLE t; }

session a
step a_create { CREATE INDEX t_4 ON t (id); }
step a_begin { BEGIN; }
step a_insert { INSERT INTO t (id, b) SELECT g, g FROM generate_series(1, 2) AS g; }
step a_savepoint { SAVEPOINT attempt; UPDATE t SET b = 1; }
step a_rollback { ROLLBACK TO SAVEPOINT attempt; }
teardown { ROLLBACK; }

session b
step b_vacuum { VACUUM t; }

permutation a_create a_begin a_insert a_savepoint a_rollback b_vacuum
