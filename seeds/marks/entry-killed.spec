# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer PRIMARY KEY); }
setup { INSERT INTO t (id) SELECT g FROM generate_series(1, 1) AS g; }
setup { DELETE FROM t; }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step a_select { SELECT count(*) FROM t; }

permutation a_select
