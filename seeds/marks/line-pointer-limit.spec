# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, a integer, v integer, b smallint); }
setup { INSERT INTO t (id, a, v, b) SELECT g, g % 2, 0, g % 10 FROM generate_series(1, 160) AS g; }
setup { DELETE FROM t WHERE a > 1 % 1; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = v WHERE b BETWEEN 7 AND 2 * 4; }
step a_update2 { UPDATE t SET v = v; }
step a_update3 { UPDATE t SET v = v; }

permutation a_update a_update2 a_update3
