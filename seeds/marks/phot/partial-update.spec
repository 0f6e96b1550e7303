# heapsim: format 1
# heapsim: model phot
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer PRIMARY KEY, a integer); }
setup { INSERT INTO t (id, a) SELECT g, g FROM generate_series(1, 2) AS g; }
setup { CREATE INDEX t_4 ON t (a); }
setup { UPDATE t SET a = 1; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = v; }

permutation a_update
