# heapsim: format 1
# heapsim: model phot
# heapsim: fault phot-frees-member
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 11400714819323198486
# heapsim: expect violation index-sound

setup { CREATE TABLE t (id integer PRIMARY KEY, a integer); }
setup { INSERT INTO t (id, a) SELECT g, g FROM generate_series(1, 2) AS g; }
setup { CREATE INDEX t_4 ON t (a); }
setup { UPDATE t SET a = 1; }
setup { DELETE FROM t; }
setup { VACUUM t; }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; }
teardown { ROLLBACK; }

session witness
setup { SET enable_seqscan = off; }
step witness { SELECT ctid, id FROM t WHERE a IS NOT NULL; }

permutation a_begin witness
