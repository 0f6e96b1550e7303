# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer); }
setup { INSERT INTO t (id) SELECT g FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; }
step a_declare { DECLARE c NO SCROLL CURSOR FOR SELECT ctid FROM t; }
step a_fetch { FETCH 1 FROM c; }
teardown { ROLLBACK; }

session b
step b_vacuum { VACUUM (FREEZE) t; }

permutation a_begin a_declare a_fetch b_vacuum
