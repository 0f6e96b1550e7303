# heapsim: format 1
# heapsim: model pg18
# heapsim: fault index-delete-ignores-snapshots
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 13064056694810536063
# heapsim: expect violation index-complete

setup { CREATE TABLE t (id integer PRIMARY KEY, k text STORAGE EXTERNAL); }
setup { CREATE INDEX t_3 ON t (k); }
setup { INSERT INTO t (id, k) SELECT g, repeat('k', 2210) || (g + 1000)::text FROM generate_series(1, 3) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET k = 1::text WHERE k = repeat('k', 2210) || (3 + 1000)::text; }
step a_update2 { UPDATE t SET id = id + 2 WHERE k <= repeat('k', 2210) || (1 + 1)::text; }

session b
step b_begin { BEGIN; }
step b_declare { DECLARE paused NO SCROLL CURSOR FOR SELECT row_number() OVER () FROM t; }
teardown { ROLLBACK; }

permutation b_begin b_declare a_update a_update2
