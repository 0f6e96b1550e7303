# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, b smallint, k text, pad text) WITH (fillfactor = 70); }
setup { INSERT INTO t (id, b, k, pad) SELECT g, g, repeat('k', 643), repeat('x', 267) FROM generate_series(1, 2) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET k = k; }
step a_begin { BEGIN; }
step a_update2 { UPDATE t SET b = b; }
step a_rollback { ROLLBACK; }
step a_update3 { UPDATE t SET pad = repeat('y', 1); }

permutation a_update a_begin a_update2 a_rollback a_update3
