# heapsim: format 1
# heapsim: model warm
# heapsim: fault warm-ignores-build
# heapsim: block-size 1k
# heapsim: next-xid 1000
# heapsim: seed 16572937594254818275
# heapsim: expect violation progress
# heapsim: run a_update
# heapsim: run a_update2 until insert-entry
# heapsim: run b_vacuum
# heapsim: run a_update2
# heapsim: run a_update3

setup { CREATE TABLE t (id integer PRIMARY KEY, k text STORAGE EXTERNAL); }
setup { CREATE INDEX t_2 ON t (k); }
setup { INSERT INTO t (id, k) SELECT g, repeat('k', 256) || (g + 1000)::text FROM generate_series(1, 2) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET id = 2; }
step a_update2 { UPDATE t SET k = NULL WHERE k = repeat('k', 256) || (1 + 1000)::text; }
step a_update3 { UPDATE t SET k = repeat('k', 223); }

session b
step b_vacuum { VACUUM (FREEZE) t; }

permutation a_update a_update2 b_vacuum a_update3
