# heapsim: format 1
# heapsim: model hot-indexed
# heapsim: fault hot-indexed-compares-keys
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 13064056694810536063
# heapsim: expect violation index-sound

setup { CREATE TABLE t (id integer PRIMARY KEY, k text); }
setup { CREATE INDEX t_3 ON t (k); }
setup { INSERT INTO t (id, k) SELECT g, repeat('k', 2081) || (g + 1000)::text FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET k = repeat('k', 2081) || (id + 1000)::text; }

session witness
setup { SET enable_seqscan = off; }
step witness { SELECT ctid, id FROM t WHERE k IS NOT NULL; }

permutation a_update witness
