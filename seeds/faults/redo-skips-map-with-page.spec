# heapsim: format 1
# heapsim: model pg18
# heapsim: fault redo-skips-map-with-page
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 8144843644608151934
# heapsim: expect violation vm

setup { CREATE EXTENSION IF NOT EXISTS pg_visibility; }
setup { CREATE TABLE t (id integer); }
setup { INSERT INTO t (id) SELECT g FROM generate_series(1, 1) AS g; }
setup { VACUUM t; }
setup { SELECT txid_current() > 0; }
teardown { DROP TABLE t; }

session a
step a_delete { DELETE FROM t; }

session b
step b_call { CALL heapsim.crash(); }
step b_call2 { CALL heapsim.write_pages('t'); }
step b_call3 { CALL heapsim.crash(); }

session witness
step witness { SELECT * FROM pg_check_visible('t'); }

permutation b_call a_delete b_call2 b_call3 witness
