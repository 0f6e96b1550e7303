# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, b smallint); }
setup { INSERT INTO t (id, b) SELECT g, g FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET b = b; }

session b
step b_checkpoint { CHECKPOINT; }
step b_call { CALL heapsim.write_page('t', 0); }
step b_call2 { CALL heapsim.crash(); }

permutation b_checkpoint a_update b_call b_call2
