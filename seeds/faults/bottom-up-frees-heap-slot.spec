# heapsim: format 1
# heapsim: model pg18
# heapsim: fault bottom-up-frees-heap-slot
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 1663341875487337578
# heapsim: expect violation index-sound

setup { CREATE TABLE t (id integer, a integer, b bigint, v smallint, k text STORAGE EXTERNAL); }
setup { INSERT INTO t (id, a, b, v, k) SELECT g, g, g, 0, repeat('k', 1424) FROM generate_series(1, 6) AS g; }
setup { CREATE INDEX t_2 ON t (k); }
setup { CREATE INDEX t_3 ON t (b); }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = v WHERE id > 1; }
step a_update2 { UPDATE t SET a = 1; }
step a_update3 { UPDATE t SET b = NULL; }

session witness
setup { SET enable_seqscan = off; }
step witness { SELECT ctid, id FROM t WHERE k IS NOT NULL; }

permutation a_update a_update2 a_update3 witness
