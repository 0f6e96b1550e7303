# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 1k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, b bigint, v smallint) WITH (fillfactor = 70); }
setup { CREATE INDEX t_2 ON t (b, v); }
setup { INSERT INTO t (id, b, v) SELECT g, g, 0 FROM generate_series(1, 20) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET b = 1; }

permutation a_update
