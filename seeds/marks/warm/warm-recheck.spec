# heapsim: format 1
# heapsim: model warm
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, a integer); }
setup { INSERT INTO t (id, a) SELECT g, g FROM generate_series(1, 2) AS g; }
setup { CREATE INDEX t_1 ON t (a); }
setup { CREATE INDEX t_2 ON t (id); }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step a_update { UPDATE t SET a = 1; }
step a_select { SELECT id FROM t WHERE id = 2 FOR UPDATE; }

permutation a_update a_select
