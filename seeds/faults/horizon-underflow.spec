# heapsim: format 1
# heapsim: model pg18
# heapsim: fault horizon-underflow
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: cleanup-delay 2395
# heapsim: seed 6260705749512347486
# heapsim: expect violation progress

setup { CREATE TABLE t (id integer); }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; }
step a_insert { INSERT INTO t (id) VALUES (1); }
teardown { ROLLBACK; }

session b
step b_vacuum { VACUUM (FREEZE) t; }

permutation a_begin a_insert b_vacuum
