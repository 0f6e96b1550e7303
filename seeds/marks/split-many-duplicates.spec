# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, b smallint, k text STORAGE PLAIN); }
setup { INSERT INTO t (id, b, k) SELECT g, g, repeat('k', 267) FROM generate_series(1, 8) AS g; }
setup { CREATE INDEX t_2 ON t (k, b); }
teardown { DROP TABLE t; }

session a
step a_insert { INSERT INTO t (id, b, k) SELECT g, g % 6, repeat('k', 1923) || (g + 1000)::text FROM generate_series(21, 21) AS g; }

session b
step b_insert { INSERT INTO t (id, b, k) VALUES (1, 1, repeat('k', 1923) || 2::text); }
step b_insert2 { INSERT INTO t (id, b, k) VALUES (1, 21 % 6, repeat('k', 1923) || (21 + 1000)::text); }

permutation b_insert b_insert2 a_insert
