# heapsim: format 2
# heapsim: model pg18
# heapsim: repair standby-uses-newer-index
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 1574593259370997954
# heapsim: expect holds
# heapsim: run a_drop until build-phase 2
# heapsim: run d_call
# heapsim: run a_drop
# heapsim: run a_insert
# heapsim: run b_call
# heapsim: run c_select

setup { CREATE TABLE t (id integer, b smallint); }
setup { CREATE INDEX t_1 ON t (b); }
teardown { DROP TABLE t; }

session a
step a_drop { DROP INDEX CONCURRENTLY IF EXISTS t_1; }
step a_insert { INSERT INTO t (id, b) SELECT g, g FROM generate_series(1, 1) AS g; }

session b
step b_call { CALL heapsim.replay(); }

session c
setup { CALL heapsim.use_standby(); SET enable_seqscan = off; SET enable_bitmapscan = off; }
step c_select { SELECT row_number() OVER () FROM t; }

session d
setup { CHECKPOINT; }
step d_call { CALL heapsim.crash(); }

permutation a_drop d_call a_insert b_call c_select
