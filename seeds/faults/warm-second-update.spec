# heapsim: format 1
# heapsim: model warm
# heapsim: fault warm-second-update
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 13792091622075029725
# heapsim: expect violation page

setup { CREATE TABLE t (id integer, b smallint, k text); }
setup { INSERT INTO t (id, b, k) SELECT g, g % 1, repeat('k', 1) FROM generate_series(1, 1) AS g; }
setup { CREATE INDEX t_1 ON t (b); }
setup { CREATE INDEX t_2 ON t (k); }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET b = 1; }
step a_update2 { UPDATE t SET b = id % 1; }

session witness
setup { SET enable_seqscan = off; }
step witness { SELECT ctid, id FROM t WHERE b IS NOT NULL; }

permutation a_update a_update2 witness
