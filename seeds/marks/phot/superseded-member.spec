# heapsim: format 1
# heapsim: model phot
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer PRIMARY KEY, a integer); }
setup { CREATE INDEX t_4 ON t (a); }
setup { INSERT INTO t (id, a) SELECT g, g FROM generate_series(1, 2) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET a = 1; }
step a_update2 { UPDATE t SET a = a + 1; }

session b
step b_vacuum { VACUUM t; }

permutation a_update a_update2 b_vacuum
