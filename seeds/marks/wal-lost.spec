# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, v smallint, doc jsonb) WITH (fillfactor = 20); }
setup { INSERT INTO t (id, v, doc) SELECT g, 0, jsonb_build_object('name', g::text, 'n', g) FROM generate_series(1, 12) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = v; }
step a_select { SELECT count(*) FROM t; }

session b
step b_call { CALL heapsim.crash(); }

permutation a_update a_select b_call
