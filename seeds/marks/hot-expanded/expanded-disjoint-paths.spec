# heapsim: format 1
# heapsim: model hot-expanded
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, doc jsonb); }
setup { CREATE INDEX t_3 ON t ((doc ->> 'name')); }
setup { INSERT INTO t (id, doc) SELECT g, jsonb_build_object('name', g::text, 'n', g) FROM generate_series(1, 2) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET doc = jsonb_set(doc, E'{n\x7D', '1'); }

permutation a_update
