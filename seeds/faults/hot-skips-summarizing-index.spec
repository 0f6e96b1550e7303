# heapsim: format 1
# heapsim: model pg18
# heapsim: fault hot-skips-summarizing-index
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 14727398570297873640
# heapsim: expect violation index-complete

setup { CREATE TABLE t (id integer, b integer); }
setup { CREATE INDEX t_1 ON t USING brin (b); }
setup { INSERT INTO t (id, b) SELECT g, g FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET b = NULL; }

session witness
setup { SET enable_seqscan = off; }
step witness { SELECT ctid, id FROM t WHERE b IS NULL; }

permutation a_update witness
