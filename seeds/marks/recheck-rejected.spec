# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, a integer); }
setup { INSERT INTO t (id, a) SELECT g, g FROM generate_series(1, 2) AS g; }
setup { CREATE INDEX t_2 ON t USING brin (a); }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_indexscan = off; }
step a_select { SELECT ctid FROM t WHERE a = 1; }

permutation a_select
