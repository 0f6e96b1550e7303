# heapsim: format 1
# heapsim: model hot-indexed
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, a integer, b bigint, v smallint, pad text) WITH (fillfactor = 70); }
setup { INSERT INTO t (id, a, b, v, pad) SELECT g, g, g, 0, repeat('x', 529) FROM generate_series(1, 2) AS g; }
setup { CREATE INDEX t_1 ON t (a) WHERE b < 1; }
teardown { DROP TABLE t; }

session a
step a_insert { INSERT INTO t (id, a, b, v, pad) VALUES (1, 1, 1, 0, repeat('x', 729)); }
step a_update { UPDATE t SET b = NULL; }
step a_update2 { UPDATE t SET v = v; }
step a_select { SELECT id FROM t FOR KEY SHARE; }

permutation a_insert a_update a_update2 a_select
