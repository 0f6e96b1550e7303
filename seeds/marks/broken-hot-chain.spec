# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: cleanup-delay 125
# heapsim: expect holds

setup { CREATE TABLE t (id integer, k text, doc jsonb); }
setup { INSERT INTO t (id, k, doc) SELECT g, repeat('k', 0), jsonb_build_object('name', g::text, 'n', g) FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET doc = jsonb_set(doc, E'{n\x7D', '1'); }
step a_create { CREATE INDEX t_3 ON t (k); }

permutation a_update a_create
