# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, tags integer[]); }
setup { INSERT INTO t (id, tags) SELECT g, ARRAY[g % 3, g % 5] FROM generate_series(1, 1) AS g; }
setup { UPDATE t SET tags = tags; }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; }
teardown { ROLLBACK; }

permutation a_begin
