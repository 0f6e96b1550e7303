# heapsim: format 1
# heapsim: model pg18
# heapsim: fault hot-chain-no-xmin-check
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 10214371271182608952
# heapsim: expect violation chain

setup { CREATE TABLE t (id integer, b integer, v smallint); }
setup { CREATE INDEX t_1 ON t (b); }
setup { INSERT INTO t (id, b, v) SELECT g, g, 0 FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step a_update { UPDATE t SET v = v WHERE b BETWEEN 1 AND 1; }

session b
step b_vacuum { VACUUM t; }

session c
step c_begin { BEGIN; INSERT INTO t (id, b, v) VALUES (2, 1, 0); SAVEPOINT attempt; UPDATE t SET v = NULL WHERE id BETWEEN 2 AND 2; ROLLBACK TO SAVEPOINT attempt; }
teardown { ROLLBACK; }

session witness
setup { SET enable_seqscan = off; }
step witness { SELECT ctid, id FROM t WHERE b IS NOT NULL; }

permutation c_begin b_vacuum a_update witness
