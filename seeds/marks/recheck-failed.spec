# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer); }
setup { INSERT INTO t (id) SELECT g FROM generate_series(1, 2) AS g; }
teardown { DROP TABLE t; }

session a
step a_select { SELECT id FROM t WHERE id = 2 FOR SHARE; }

session b
step b_begin { BEGIN; }
step b_update { UPDATE t SET id = 1; }
step b_commit { COMMIT; }

permutation b_begin b_update a_select b_commit
