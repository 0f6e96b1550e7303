# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer PRIMARY KEY); }
teardown { DROP TABLE t; }

session a
step a_call { CALL heapsim.crash(); }

permutation a_call
