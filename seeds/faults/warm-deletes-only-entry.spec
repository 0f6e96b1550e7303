# heapsim: format 1
# heapsim: model warm
# heapsim: fault warm-deletes-only-entry
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 1663341875487337578
# heapsim: expect violation index-complete

setup { CREATE TABLE t (id integer, a integer); }
setup { INSERT INTO t (id, a) SELECT g, g FROM generate_series(1, 2) AS g; }
setup { CREATE INDEX t_1 ON t (a); }
setup { CREATE INDEX t_2 ON t (id); }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET a = 1; }

session b
step b_vacuum { VACUUM t; }

session witness
setup { SET enable_seqscan = off; }
step witness { SELECT ctid, id FROM t WHERE id IS NOT NULL; }

permutation a_update b_vacuum witness
