# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer PRIMARY KEY); }
setup { DELETE FROM t WHERE id NOT BETWEEN 1 AND 1; }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; }
teardown { ROLLBACK; }

permutation a_begin
