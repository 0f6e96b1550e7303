# heapsim: format 1
# heapsim: model vm-on-access
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, v smallint, a integer, k text, b bigint); }
teardown { DROP TABLE t; }

session a
step a_insert { INSERT INTO t (id, v, a, k, b) SELECT g, 0, g, 1::text, g FROM generate_series(1, 1) AS g; }
step a_select { SELECT count(*) FROM t; }

session b
step b_insert { INSERT INTO t (id, v, a, k, b) SELECT g, 0, g, repeat('k', 252), g FROM generate_series(1, 129) AS g; }
step b_begin { BEGIN; }
step b_select { SELECT txid_current() > 0; }
teardown { ROLLBACK; }

permutation b_insert b_begin b_select a_insert a_select
