# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 1k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, a integer, k text); }
setup { CREATE INDEX t_1 ON t (k, a); }
setup { INSERT INTO t (id, a, k) SELECT g, g, 2::text FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_insert { INSERT INTO t (id, a, k) SELECT g, g, (g % 2 + 1000)::text FROM generate_series(1, 42) AS g; }

permutation a_insert
