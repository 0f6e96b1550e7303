# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, a integer, k text) WITH (fillfactor = 10); }
setup { CREATE INDEX t_1 ON t (a); }
setup { INSERT INTO t (id, a, k) SELECT g, g, repeat('k', 358) FROM generate_series(1, 107) AS g; }
setup { DELETE FROM t WHERE id = 1; }
teardown { DROP TABLE t; }

session a
step a_vacuum { VACUUM t; }

permutation a_vacuum
