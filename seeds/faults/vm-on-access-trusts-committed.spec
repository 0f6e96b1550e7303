# heapsim: format 1
# heapsim: model vm-on-access
# heapsim: fault vm-on-access-trusts-committed
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 4310920985977449989
# heapsim: expect violation vm

setup { CREATE TABLE t (id integer, v smallint, a integer, k text, b bigint); }
setup { INSERT INTO t (id, v, a, b) SELECT g, g, g, g FROM generate_series(-3, 0) AS g; }
teardown { DROP TABLE t; }

session a
step a_insert { INSERT INTO t (id, v, a, k, b) SELECT g, 0, g, 1::text, g FROM generate_series(1, 1) AS g; }
step a_select { SELECT count(*) FROM t; }

session b
step b_insert { INSERT INTO t (id, v, a, k, b) SELECT g, 0, g, repeat('k', 252), g FROM generate_series(1, 129) AS g; }
step b_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_select { SELECT txid_current() > 0; }
step b_update { UPDATE t SET v = 1; }
teardown { ROLLBACK; }

session witness
step witness { SELECT id FROM t FOR UPDATE SKIP LOCKED; }

permutation b_insert b_begin b_select a_insert a_select b_update witness
