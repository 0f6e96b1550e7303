# heapsim: format 2
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 17783890223300538843
# heapsim: expect holds
# heapsim: run b_begin
# heapsim: run b_select
# heapsim: run a_drop
# heapsim: run c_insert until insert-entry
# heapsim: run b_commit
# heapsim: run a_drop
# heapsim: run c_insert
# heapsim: run d_call

setup { CREATE TABLE t (id integer, a integer); }
setup { CREATE INDEX t_3 ON t (a); }
teardown { DROP TABLE t; }

session a
step a_drop { DROP INDEX CONCURRENTLY IF EXISTS t_3; }

session b
step b_begin { BEGIN; }
step b_select { SELECT id FROM t FOR KEY SHARE; }
step b_commit { COMMIT; }

session c
step c_insert { INSERT INTO t (id, a) VALUES (1, 1); }

session d
setup { CHECKPOINT; }
step d_call { CALL heapsim.crash(); }

permutation b_begin b_select a_drop c_insert b_commit d_call
