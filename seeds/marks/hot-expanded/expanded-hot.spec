# heapsim: format 1
# heapsim: model hot-expanded
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, a integer, b bigint); }
setup { INSERT INTO t (id, a, b) SELECT g, g, g FROM generate_series(1, 2) AS g; }
setup { CREATE INDEX t_1 ON t (a) WHERE b < 1; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET a = 1; }

permutation a_update
