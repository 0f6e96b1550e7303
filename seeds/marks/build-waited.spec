# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer); }
teardown { DROP TABLE t; }

session a
step a_create { CREATE INDEX CONCURRENTLY t_3 ON t (id); }

session b
step b_begin { BEGIN; INSERT INTO t (id) VALUES (1); }
teardown { ROLLBACK; }

permutation b_begin a_create
