# heapsim: format 1
# heapsim: model warm
# heapsim: fault warm-trusts-copied-entry
# heapsim: block-size 1k
# heapsim: next-xid 1000
# heapsim: seed 16338617575996234786
# heapsim: expect violation answer
# heapsim: run b_update
# heapsim: run b_update
# heapsim: run b_update
# heapsim: run c_update until fetch-tuple 6
# heapsim: run d_vacuum
# heapsim: run d_vacuum
# heapsim: run a_begin
# heapsim: run a_declare
# heapsim: run a_fetch until fetch-tuple 2
# heapsim: run c_update
# heapsim: run c_update
# heapsim: run c_update
# heapsim: run c_update
# heapsim: run c_update
# heapsim: run c_update
# heapsim: run d_vacuum
# heapsim: run c_update
# heapsim: run a_fetch
# heapsim: run a_fetch
# heapsim: run a_fetch
# heapsim: run a_fetch

setup { CREATE TABLE t (id integer, b bigint, v smallint, a integer) WITH (fillfactor = 10); }
setup { CREATE INDEX t_1 ON t (a); }
setup { INSERT INTO t (id, b, v, a) SELECT g, g, 0, 1 FROM generate_series(1, 6) AS g; }
setup { CREATE INDEX t_3 ON t (b); }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step a_begin { BEGIN; }
step a_declare { DECLARE c NO SCROLL CURSOR FOR SELECT id FROM t WHERE b IS NOT NULL; }
step a_fetch { FETCH 5 FROM c; }
teardown { ROLLBACK; }

session b
step b_update { UPDATE t SET b = b + 1; }

session c
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step c_update { UPDATE t SET v = v WHERE a <= 1; }

session d
step d_vacuum { VACUUM (FREEZE) t; }

permutation b_update c_update d_vacuum a_begin a_declare a_fetch
