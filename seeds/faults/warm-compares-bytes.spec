# heapsim: format 1
# heapsim: model warm
# heapsim: fault warm-compares-bytes
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 18296760630360713348
# heapsim: expect violation answer

setup { CREATE TABLE t (id integer, a integer, k text, v smallint); }
setup { CREATE INDEX t_4 ON t (a) INCLUDE (k); }
setup { INSERT INTO t (id, a, k, v) SELECT g, g, repeat('k', 547), 0 FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step a_update { UPDATE t SET v = v WHERE a >= 0; }

session witness
setup { SET enable_seqscan = off; }
step witness { SELECT ctid, id FROM t WHERE a IS NOT NULL; }

permutation a_update witness
