# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer PRIMARY KEY); }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_indexscan = off; }
step a_delete { DELETE FROM t WHERE id BETWEEN 1 AND 1 AND id NOT BETWEEN 1 AND 1; }

permutation a_delete
