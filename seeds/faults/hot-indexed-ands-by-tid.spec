# heapsim: format 1
# heapsim: model hot-indexed
# heapsim: fault hot-indexed-ands-by-tid
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 8259420799827175902
# heapsim: expect violation answer

setup { CREATE TABLE t (id integer, b smallint, k text); }
setup { CREATE INDEX t_2 ON t (id) WHERE b < 2; }
setup { INSERT INTO t (id, b, k) SELECT g, g, repeat('k', 1) FROM generate_series(1, 2) AS g; }
setup { CREATE INDEX t_3 ON t (k); }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET b = 1; }

session b
setup { SET enable_seqscan = off; SET enable_indexscan = off; }
step b_select { SELECT count(*) FROM t WHERE b < 2 AND k >= repeat('k', 1); }

permutation a_update b_select
