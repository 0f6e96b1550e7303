# heapsim: format 1
# heapsim: model warm
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, a integer); }
setup { INSERT INTO t (id, a) SELECT g, g FROM generate_series(1, 2) AS g; }
setup { CREATE INDEX t_1 ON t (a); }
setup { CREATE INDEX t_2 ON t (id); }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET a = 1; }

session b
step b_vacuum { VACUUM t; }

permutation a_update b_vacuum
