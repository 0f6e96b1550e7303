# heapsim: format 2
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 5512761657579646258
# heapsim: expect holds
# heapsim: run a_insert until insert-tuple
# heapsim: run b_drop
# heapsim: run a_insert
# heapsim: run a_drop
# heapsim: run b_drop2

setup { CREATE TABLE t (id integer, code character(3)); }
setup { CREATE INDEX t_1 ON t (code); }
setup { CREATE INDEX t_3 ON t (id); }
teardown { DROP TABLE t; }

session a
step a_insert { INSERT INTO t (id, code) VALUES (1, 1::text); }
step a_drop { DROP INDEX CONCURRENTLY IF EXISTS t_3; }

session b
step b_drop { DROP INDEX IF EXISTS t_3; }
step b_drop2 { DROP INDEX IF EXISTS t_1; }

permutation a_insert b_drop a_drop b_drop2
