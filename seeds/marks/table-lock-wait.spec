# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 2k
# heapsim: next-xid 1000
# heapsim: expect holds
# heapsim: run a_update until place-version
# heapsim: run b_vacuum
# heapsim: run a_update
# heapsim: run a_create

setup { CREATE TABLE t (id integer, v integer); }
setup { INSERT INTO t (id, v) SELECT g, 0 FROM generate_series(1, 29) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = v; }
step a_create { CREATE INDEX t_1 ON t (k); }

session b
step b_vacuum { VACUUM (FREEZE) t; }

permutation a_update b_vacuum a_create
