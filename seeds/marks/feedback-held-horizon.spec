# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, v smallint); }
setup { INSERT INTO t (id, v) SELECT g, 0 FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = v; }
step a_select { SELECT id FROM t; }

session b
setup { CALL heapsim.feedback(true); }
step b_call { CALL heapsim.flush_wal(); }

permutation a_update a_select b_call
