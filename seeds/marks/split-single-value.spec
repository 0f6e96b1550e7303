# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, k text STORAGE PLAIN); }
setup { CREATE INDEX t_2 ON t (k); }
teardown { DROP TABLE t; }

session a
step a_insert { INSERT INTO t (id, k) SELECT g, repeat('k', 1359) FROM generate_series(6, 1, -1) AS g; }

permutation a_insert
