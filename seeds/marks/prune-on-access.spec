# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, v smallint, k text); }
setup { INSERT INTO t (id, v, k) SELECT g, 0, repeat('k', 634) FROM generate_series(1, 6) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = v; }
step a_select { SELECT count(*) FROM t; }

permutation a_update a_select
