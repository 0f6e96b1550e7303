# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer PRIMARY KEY, b smallint, v smallint); }
setup { CREATE INDEX t_3 ON t ((id - id % 10)) WHERE v < 1; }
setup { INSERT INTO t (id, b, v) SELECT g, g, 0 FROM generate_series(1, 3) AS g; }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step a_insert { INSERT INTO t (id, b, v) VALUES (3, 1, 0) ON CONFLICT (id) DO UPDATE SET v = t.v + excluded.b; }
step a_update { UPDATE t SET v = v + 1 WHERE id = 3; }

permutation a_insert a_update
