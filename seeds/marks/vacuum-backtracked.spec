# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds
# heapsim: run a_update
# heapsim: run b_vacuum until vacuum-index-page
# heapsim: run a_update2
# heapsim: run b_vacuum

setup { CREATE TABLE t (id integer, k text STORAGE PLAIN, pad text); }
setup { CREATE INDEX t_1 ON t (k); }
setup { INSERT INTO t (id, k, pad) SELECT g, repeat('k', 1317) || g::text, repeat('x', 0) FROM generate_series(1, 5) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET pad = repeat('y', 0); }
step a_update2 { UPDATE t SET k = repeat('k', 1317); }

session b
step b_vacuum { VACUUM t; }

permutation a_update b_vacuum a_update2
