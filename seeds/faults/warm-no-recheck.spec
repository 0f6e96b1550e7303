# heapsim: format 1
# heapsim: model warm
# heapsim: fault warm-no-recheck
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 4354685564936845355
# heapsim: expect violation index-sound

setup { CREATE TABLE t (id integer PRIMARY KEY, n numeric); }
setup { CREATE INDEX t_2 ON t (n); }
setup { INSERT INTO t (id, n) SELECT g, round(g::numeric, g) FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET n = NULL; }

session witness
setup { SET enable_seqscan = off; }
step witness { SELECT ctid, id FROM t WHERE n IS NOT NULL; }

permutation a_update witness
