# heapsim: format 1
# heapsim: model hot-indexed
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer PRIMARY KEY, code character(3)); }
setup { CREATE INDEX t_2 ON t (code); }
teardown { DROP TABLE t; }

session a
step a_create { CREATE INDEX t_4 ON t (code); }

session b
step b_insert { INSERT INTO t (id, code) SELECT g, g::text FROM generate_series(1, 2) AS g; }
step b_update { UPDATE t SET code = 1::text; }

permutation b_insert b_update a_create
