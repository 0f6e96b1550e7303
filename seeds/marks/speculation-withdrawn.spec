# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds
# heapsim: run b_insert until descend-index 3
# heapsim: run a_insert
# heapsim: run b_insert

setup { CREATE TABLE t (id integer PRIMARY KEY, v smallint, b integer); }
setup { CREATE INDEX t_2 ON t (id); }
teardown { DROP TABLE t; }

session a
step a_insert { INSERT INTO t (id, v, b) VALUES (10000, 0, 1); }

session b
step b_insert { INSERT INTO t (id, v, b) VALUES (1, 0, 1), (10000, 0, 1) ON CONFLICT (id) DO UPDATE SET v = t.v + excluded.b; }

permutation b_insert a_insert
