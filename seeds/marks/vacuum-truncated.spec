# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer); }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; }
step a_insert { INSERT INTO t (id) VALUES ('13'); }
step a_rollback { ROLLBACK; }

session b
step b_vacuum { VACUUM t; }

permutation a_begin a_insert a_rollback b_vacuum
