# heapsim: format 1
# heapsim: model pg18
# heapsim: fault index-vacuum-misses-moved-entry
# heapsim: block-size 4k
# heapsim: next-xid 1000
# heapsim: seed 15376262630473157635
# heapsim: expect violation index-sound
# heapsim: run a_insert
# heapsim: run a_delete
# heapsim: run b_vacuum until vacuum-index-page 21
# heapsim: run a_insert2
# heapsim: run a_delete2
# heapsim: run b_vacuum
# heapsim: run b_vacuum2 until vacuum-index-page 15
# heapsim: run a_insert3
# heapsim: run b_vacuum2

setup { CREATE TABLE t (id integer, b bigint, k text STORAGE PLAIN); }
setup { INSERT INTO t (id, b, k) SELECT g, g, repeat('k', 976) FROM generate_series(1, 4) AS g; }
setup { CREATE INDEX t_2 ON t (k, b); }
teardown { DROP TABLE t; }

session a
step a_insert { INSERT INTO t (id, b, k) SELECT g, g, repeat('k', 746) FROM generate_series(1, 27) AS g; }
step a_delete { DELETE FROM t; }
step a_insert2 { INSERT INTO t (id, b, k) SELECT g, g, repeat('k', 186) FROM generate_series(1, 11) AS g; }
step a_delete2 { DELETE FROM t; }
step a_insert3 { INSERT INTO t (id, b, k) SELECT g, g, repeat('k', 498) FROM generate_series(1, 2) AS g; }

session b
step b_vacuum { VACUUM t; }
step b_vacuum2 { VACUUM t; }

permutation a_insert a_delete b_vacuum a_insert2 a_delete2 b_vacuum2
  a_insert3
