# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer PRIMARY KEY, v smallint); }
setup { INSERT INTO t (id, v) SELECT g, 0 FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; UPDATE t SET v = v; }
teardown { ROLLBACK; }

session b
step b_insert { INSERT INTO t (id, v) VALUES (1, 0); }

permutation a_begin b_insert
