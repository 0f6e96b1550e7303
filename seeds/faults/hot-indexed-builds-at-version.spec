# heapsim: format 1
# heapsim: model hot-indexed
# heapsim: fault hot-indexed-builds-at-version
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 12764089808112859525
# heapsim: expect violation index-complete

setup { CREATE TABLE t (id integer PRIMARY KEY, k text, a integer); }
setup { INSERT INTO t (id, k, a) SELECT g, repeat('k', 176), g FROM generate_series(1, 12) AS g; }
teardown { DROP TABLE t; }

session a
step a_create { CREATE INDEX t_5 ON t (a); }
step a_create2 { CREATE INDEX t_7 ON t (id); }
step a_update { UPDATE t SET k = repeat('k', 1); }

session b
step b_update { UPDATE t SET a = 1; }
step b_update2 { UPDATE t SET a = a + 1; }

permutation a_create b_update a_create2 b_update2 a_update
