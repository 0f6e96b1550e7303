# heapsim: format 1
# heapsim: model hot-indexed
# heapsim: fault hot-indexed-keeps-duplicates
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 13064056694810536063
# heapsim: expect violation answer

setup { CREATE TABLE t (id integer PRIMARY KEY, k text); }
setup { CREATE INDEX t_3 ON t (k); }
setup { INSERT INTO t (id, k) SELECT g, repeat('k', 1) FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_indexscan = off; }
step a_update { UPDATE t SET k = repeat('k', 2); }
step a_select { SELECT id FROM t WHERE k IS NOT NULL; }

permutation a_update a_select
