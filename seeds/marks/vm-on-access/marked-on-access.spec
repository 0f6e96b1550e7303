# heapsim: format 1
# heapsim: model vm-on-access
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, code character(3)) WITH (fillfactor = 10); }
setup { INSERT INTO t (id) SELECT g FROM generate_series(-39, 0) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET code = 1::text; }

session b
step b_begin { BEGIN; }
step b_declare { DECLARE c NO SCROLL CURSOR FOR SELECT id FROM t; }
step b_fetch { FETCH 1 FROM c; }
teardown { ROLLBACK; }

permutation b_begin a_update b_declare b_fetch
