# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer PRIMARY KEY, b smallint, v smallint); }
setup { INSERT INTO t (id, b, v) SELECT g, g, 0 FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_insert { INSERT INTO t (id, b, v) VALUES (1, 1, 0) ON CONFLICT (id) DO UPDATE SET v = t.v + excluded.b; }

permutation a_insert
