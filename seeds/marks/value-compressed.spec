# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, pad text); }
setup { INSERT INTO t (id, pad) SELECT g, repeat('x', 2027) FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_delete { DELETE FROM t; }

permutation a_delete
