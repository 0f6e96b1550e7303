# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 32k
# heapsim: next-xid 1000
# heapsim: expect holds
# heapsim: run a_select until read-leaf
# heapsim: run b_vacuum
# heapsim: run a_select

setup { CREATE TABLE t (id integer, b integer, k text STORAGE PLAIN); }
setup { CREATE INDEX t_2 ON t (b, k); }
setup { INSERT INTO t (id, b, k) SELECT g, g, repeat('k', 6999) FROM generate_series(1, 5) AS g; }
setup { DELETE FROM t; }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step a_select { SELECT id FROM t WHERE b IS NOT NULL; }

session b
step b_vacuum { VACUUM t; }

permutation a_select b_vacuum
