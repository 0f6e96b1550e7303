# heapsim: format 1
# heapsim: model hot-expanded
# heapsim: fault hot-expanded-wrong-proof
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 16139703845867465598
# heapsim: expect violation index-complete

setup { CREATE TABLE t (id integer, doc jsonb); }
setup { INSERT INTO t (id, doc) SELECT g, jsonb_build_object('name', g::text, 'n', g) FROM generate_series(1, 4) AS g; }
setup { CREATE INDEX t_1 ON t ((doc ->> 'name')); }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET doc = jsonb_set(doc, E'{name\x7D', '4'); }

session witness
setup { SET enable_seqscan = off; }
step witness { SELECT ctid, id FROM t WHERE doc ->> 'name' IS NOT NULL; }

permutation a_update witness
