# heapsim: format 1
# heapsim: model phot
# heapsim: fault phot-stub-forgets-hops
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 12671394942373533240
# heapsim: expect violation index-sound

setup { CREATE TABLE t (id integer PRIMARY KEY, a integer); }
setup { CREATE INDEX t_4 ON t (a); }
setup { INSERT INTO t (id, a) SELECT g, g FROM generate_series(1, 2) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET a = 1; }
step a_update2 { UPDATE t SET a = a + 1; }

session b
step b_vacuum { VACUUM t; }

session witness
setup { SET enable_seqscan = off; }
step witness { SELECT ctid, id FROM t WHERE a IS NOT NULL; }

permutation a_update a_update2 b_vacuum witness
