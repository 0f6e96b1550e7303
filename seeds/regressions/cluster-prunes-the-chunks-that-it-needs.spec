# heapsim: format 2
# heapsim: model pg18
# heapsim: repair toast-gone-before-its-row
# heapsim: block-size 1k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, v smallint, k text STORAGE EXTERNAL, pad text STORAGE PLAIN, tags integer[], doc jsonb); }
setup { INSERT INTO t (id, v, k, pad, tags, doc) SELECT g, 0, repeat('k', 27), repeat('x', 152), ARRAY[g % 3, g % 5], jsonb_build_object('name', g::text, 'n', g) FROM generate_series(1, 2) AS g; }
setup { CREATE INDEX t_1 ON t ((doc ->> 'name')); }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = NULL; }

session b
step b_begin { BEGIN; }
step b_insert { INSERT INTO t (id, v, k, pad, tags, doc) VALUES (1, 0, repeat('k', 223), repeat('x', 152), ARRAY[2 % 3, 2 % 5], jsonb_build_object('name', 1::text, 'n', 1)); }
step b_commit { COMMIT; }

session c
step c_cluster { CLUSTER t USING t_1; }

session d
step d_begin { BEGIN; }
step d_select { SELECT id FROM t FOR KEY SHARE; }
step d_update { UPDATE t SET doc = NULL; }
step d_commit { COMMIT; }

permutation d_begin d_select b_begin b_insert a_update d_update d_commit
  c_cluster b_commit
