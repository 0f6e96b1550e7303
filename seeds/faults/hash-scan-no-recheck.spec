# heapsim: format 1
# heapsim: model pg18
# heapsim: fault hash-scan-no-recheck
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 3884826070222122906
# heapsim: expect violation answer

setup { CREATE TABLE t (id integer, b bigint); }
setup { INSERT INTO t (id, b) SELECT g, g FROM generate_series(1, 1) AS g; }
setup { CREATE INDEX t_1 ON t USING hash (b); }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step a_update { UPDATE t SET b = 4294967296; }
step a_update2 { UPDATE t SET b = NULL WHERE b = 1; }

session witness
setup { SET enable_seqscan = off; }
step witness { SELECT ctid, id FROM t WHERE b IS NOT NULL; }

permutation a_update a_update2 witness
