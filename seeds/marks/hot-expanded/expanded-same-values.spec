# heapsim: format 1
# heapsim: model hot-expanded
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, v integer, tags integer[]); }
setup { INSERT INTO t (id, v, tags) SELECT g, 0, ARRAY[g % 3, g % 5] FROM generate_series(1, 1) AS g; }
setup { CREATE INDEX t_1 ON t (tags) WHERE v < 3; }
setup { UPDATE t SET v = 1; }
teardown { DROP TABLE t; }

session a
step a_select { SELECT id FROM t; }

permutation a_select
