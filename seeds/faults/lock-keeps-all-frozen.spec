# heapsim: format 1
# heapsim: model pg18
# heapsim: fault lock-keeps-all-frozen
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 4354685564936845355
# heapsim: expect violation vm

setup { CREATE EXTENSION IF NOT EXISTS pg_visibility; }
setup { CREATE TABLE t (id integer); }
setup { INSERT INTO t (id) SELECT g FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_select { SELECT id FROM t FOR KEY SHARE; }

session b
step b_vacuum { VACUUM (FREEZE) t; }

session witness
step witness { SELECT * FROM pg_check_frozen('t'); }

permutation b_vacuum a_select witness
