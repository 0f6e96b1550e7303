# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, k text STORAGE PLAIN); }
setup { CREATE INDEX t_1 ON t (k); }
setup { INSERT INTO t (id, k) SELECT g, repeat('k', 1523) FROM generate_series(1, 14) AS g; }
setup { DELETE FROM t WHERE id BETWEEN 2 AND 8; }
setup { VACUUM t; }
setup { DELETE FROM t WHERE id BETWEEN 1 AND 1; }
setup { VACUUM t; }
teardown { DROP TABLE t; }

session a
step a_insert { INSERT INTO t (id, k) VALUES (1, repeat('k', 473)); }

permutation a_insert
