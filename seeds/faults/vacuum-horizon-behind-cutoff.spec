# heapsim: format 1
# heapsim: model pg18
# heapsim: fault vacuum-horizon-behind-cutoff
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 4801443311974314650
# heapsim: expect violation progress
# heapsim: run b_update
# heapsim: run a_begin
# heapsim: run a_declare
# heapsim: run a_fetch
# heapsim: run c_vacuum
# heapsim: run d_call
# heapsim: run a_rollback

setup { CREATE TABLE t (id integer, b bigint, v smallint); }
setup { INSERT INTO t (id, b, v) SELECT g, g, 0 FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; }
step a_declare { DECLARE c NO SCROLL CURSOR FOR SELECT b FROM t; }
step a_fetch { FETCH 1 FROM c; }
step a_rollback { ROLLBACK; }

session b
step b_update { UPDATE t SET v = v; }

session c
step c_vacuum { VACUUM (FREEZE) t; }

session d
step d_call { CALL heapsim.feedback(true); }

permutation b_update a_begin a_declare a_fetch c_vacuum d_call
  a_rollback
