# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 1k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, b bigint); }
setup { CREATE INDEX t_2 ON t (b); }
setup { INSERT INTO t (id, b) SELECT g, g FROM generate_series(1, 27) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET b = 1; }

permutation a_update
