# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer); }
setup { CREATE INDEX t_2 ON t (id); }
setup { INSERT INTO t (id) SELECT g FROM generate_series(1, 1) AS g; }
setup { DELETE FROM t; }
teardown { DROP TABLE t; }

session a
step a_vacuum { VACUUM t; }

session b
setup { CALL heapsim.full_page_writes(true); CHECKPOINT; }
step b_call { CALL heapsim.write_pages('t_2'); }
step b_call2 { CALL heapsim.crash(); }

permutation a_vacuum b_call b_call2
