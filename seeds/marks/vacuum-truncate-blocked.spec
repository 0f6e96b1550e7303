# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, n numeric); }
setup { INSERT INTO t (id, n) SELECT g, round(g::numeric, g) FROM generate_series(1, 1) AS g; }
setup { DELETE FROM t; }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; UPDATE t SET n = round(1::numeric, 1); }
teardown { ROLLBACK; }

session b
step b_vacuum { VACUUM t; }

permutation a_begin b_vacuum
