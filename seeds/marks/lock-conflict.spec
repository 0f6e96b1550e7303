# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer); }
setup { INSERT INTO t (id) SELECT g FROM generate_series(1, 1) AS g; }
setup { DELETE FROM t; }
teardown { DROP TABLE t; }

session a
step a_vacuum { VACUUM t; }
step a_call { CALL heapsim.replay(); }

session b
setup { CALL heapsim.use_standby(); }
step b_begin { BEGIN; DECLARE c NO SCROLL CURSOR FOR SELECT row_number() OVER () FROM t; }
teardown { ROLLBACK; }

permutation b_begin a_vacuum a_call
