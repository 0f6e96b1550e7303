# heapsim: format 1
# heapsim: model hot-expanded
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, tags integer[]); }
setup { CREATE INDEX t_1 ON t USING gin (tags); }
setup { INSERT INTO t (id, tags) SELECT g, ARRAY[g % 3, g % 5] FROM generate_series(1, 11) AS g; }
setup { UPDATE t SET tags = ARRAY[6 % 3, 6 % 5]; }
teardown { DROP TABLE t; }

session a
step a_insert { INSERT INTO t (id, tags) VALUES (1, ARRAY[10002 % 3, 10002 % 5]); }

permutation a_insert
