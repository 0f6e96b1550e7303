# heapsim: format 1
# heapsim: model pg18
# heapsim: fault update-compares-first-version
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 4460904429326288258
# heapsim: expect violation index-complete

setup { CREATE TABLE t (id integer, a integer); }
setup { INSERT INTO t (id, a) SELECT g, g / 2 FROM generate_series(1, 1) AS g; }
setup { CREATE INDEX t_1 ON t (a); }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; }
step a_update { UPDATE t SET a = NULL; }
step a_commit { COMMIT; }

session b
step b_update { UPDATE t SET a = id / 2; }

session witness
setup { SET enable_seqscan = off; }
step witness { SELECT ctid, id FROM t WHERE a IS NOT NULL; }

permutation a_begin a_update b_update a_commit witness
