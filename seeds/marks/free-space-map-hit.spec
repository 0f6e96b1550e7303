# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, k text) WITH (fillfactor = 50); }
setup { INSERT INTO t (id, k) SELECT g, repeat('k', 484) FROM generate_series(1, 8) AS g; }
teardown { DROP TABLE t; }

session a
step a_insert { INSERT INTO t (id, k) SELECT g, repeat('k', 1) FROM generate_series(1, 1) AS g; }
step a_insert2 { INSERT INTO t (id, k) SELECT g, repeat('k', 370) FROM generate_series(1, 1) AS g; }

session b
step b_vacuum { VACUUM t; }

permutation b_vacuum a_insert a_insert2
