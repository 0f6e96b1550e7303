# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, k text STORAGE PLAIN); }
setup { CREATE INDEX t_2 ON t (k); }
setup { INSERT INTO t (id, k) SELECT g, repeat('k', 1005) || g::text FROM generate_series(1, 8) AS g; }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; }
teardown { ROLLBACK; }

permutation a_begin
