# heapsim: format 1
# heapsim: model pg18
# heapsim: fault index-delete-tests-only-root
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 13064056694810536063
# heapsim: expect violation index-complete

setup { CREATE TABLE t (id integer PRIMARY KEY, k text STORAGE EXTERNAL, v integer); }
setup { CREATE INDEX t_3 ON t (k); }
setup { INSERT INTO t (id, k, v) SELECT g, repeat('k', 2081) || g::text, 0 FROM generate_series(1, 3) AS g; }
setup { UPDATE t SET v = v; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET id = id + 3 WHERE k <= repeat('k', 2081) || 1::text; }

session witness
setup { SET enable_seqscan = off; }
step witness { SELECT ctid, id FROM t WHERE k IS NOT NULL; }

permutation a_update witness
