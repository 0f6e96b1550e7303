# heapsim: format 1
# heapsim: model pg18
# heapsim: fault vm-set-not-logged
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 1
# heapsim: expect violation vm

setup { CREATE TABLE t (id integer); }
setup { INSERT INTO t (id) SELECT g FROM generate_series(1, 1) AS g; }
setup { VACUUM t; }
teardown { DROP TABLE t; }

session a
step a_call { CALL heapsim.write_map('t'); }
step a_call2 { CALL heapsim.crash(); }

permutation a_call a_call2
