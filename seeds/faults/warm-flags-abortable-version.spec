# heapsim: format 1
# heapsim: model warm
# heapsim: fault warm-flags-abortable-version
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 8409404243176014171
# heapsim: expect violation index-sound

setup { CREATE TABLE t (id integer, a integer, k text, n numeric); }
setup { CREATE INDEX t_1 ON t (a); }
setup { INSERT INTO t (id, a, k, n) SELECT g, g, repeat('k', 1), round(g::numeric, g) FROM generate_series(1, 1) AS g; }
setup { CREATE INDEX t_2 ON t (k); }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; }
step a_update { UPDATE t SET n = NULL; }
step a_update2 { UPDATE t SET a = NULL; }
step a_rollback { ROLLBACK; }

session b
step b_vacuum { VACUUM t; }

permutation a_begin a_update a_update2 a_rollback b_vacuum
