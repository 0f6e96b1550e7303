# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, k text) WITH (fillfactor = 10); }
setup { INSERT INTO t (id, k) SELECT g, repeat('k', 382) FROM generate_series(1, 34) AS g; }
setup { VACUUM t; }
teardown { DROP TABLE t; }

session a
step a_vacuum { VACUUM t; }

permutation a_vacuum
