# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer); }
setup { INSERT INTO t (id) SELECT g FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_select { SELECT id FROM t FOR UPDATE SKIP LOCKED; }

session b
step b_begin { BEGIN; SELECT id FROM t FOR UPDATE; }
teardown { ROLLBACK; }

permutation b_begin a_select
