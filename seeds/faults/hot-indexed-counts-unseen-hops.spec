# heapsim: format 1
# heapsim: model hot-indexed
# heapsim: fault hot-indexed-counts-unseen-hops
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 11228849086494662534
# heapsim: expect violation index-sound

setup { CREATE EXTENSION IF NOT EXISTS pageinspect; }
setup { CREATE TABLE t (id integer PRIMARY KEY, v smallint, doc jsonb, k text) WITH (fillfactor = 20); }
setup { CREATE INDEX t_5 ON t (doc); }
setup { INSERT INTO t (id, v, doc, k) SELECT g, 0, jsonb_build_object('name', g::text, 'n', g), repeat('k', 28) FROM generate_series(1, 3) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET doc = jsonb_build_object('name', 1::text, 'n', 1); }
step a_update2 { UPDATE t SET v = v; }

session b
step b_update { UPDATE t SET doc = jsonb_set(doc, E'{n\x7D', '8'); }

session c
step c_update { UPDATE t SET v = v; }
step c_begin { BEGIN; }
step c_declare { DECLARE c NO SCROLL CURSOR FOR SELECT id FROM t; }
step c_update2 { UPDATE t SET doc = jsonb_set(doc, E'{n\x7D', '7'); }
teardown { ROLLBACK; }

session witness
step witness { SELECT lp, lp_flags, t_infomask FROM heap_page_items(get_raw_page('t', 0)); }

permutation c_update a_update a_update2 c_begin c_declare b_update
  c_update2 witness
