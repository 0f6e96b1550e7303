# heapsim: format 1
# heapsim: model phot
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, name character varying(12), v integer, code character(3)) WITH (fillfactor = 10); }
setup { INSERT INTO t (id, name, v, code) SELECT g, 'Name', 0, g::text FROM generate_series(1, 6) AS g; }
setup { CREATE INDEX t_1 ON t (code); }
setup { CREATE INDEX t_2 ON t ((lower(name))); }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = v; }
step a_update2 { UPDATE t SET v = NULL; }

session b
step b_update { UPDATE t SET name = NULL; }

permutation b_update a_update a_update2
