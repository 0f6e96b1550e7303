# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, a integer, pad text, v integer); }
setup { INSERT INTO t (id, a, pad, v) SELECT g, g / 2, repeat('x', 1), 0 FROM generate_series(1, 5) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET pad = repeat('y', 1) WHERE id IN (4); }
step a_begin { BEGIN; }
step a_delete { DELETE FROM t WHERE id BETWEEN 1 AND 4; }
step a_update2 { UPDATE t SET v = v; }
teardown { ROLLBACK; }

session b
step b_update { UPDATE t SET v = v WHERE a = 2; }

permutation a_update a_begin a_delete b_update a_update2
