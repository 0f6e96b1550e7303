# heapsim: format 1
# heapsim: model hot-expanded
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, b bigint); }
setup { INSERT INTO t (id, b) SELECT g, g FROM generate_series(1, 1) AS g; }
setup { CREATE INDEX t_2 ON t USING hash (b); }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET b = 4294967296; }

permutation a_update
