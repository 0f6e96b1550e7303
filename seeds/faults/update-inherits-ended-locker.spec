# heapsim: format 1
# heapsim: model pg18
# heapsim: fault update-inherits-ended-locker
# heapsim: block-size 1k
# heapsim: next-xid 1000
# heapsim: seed 11637693670930907015
# heapsim: expect violation frozen
# heapsim: run d_begin
# heapsim: run b_begin
# heapsim: run b_update
# heapsim: run d_rollback
# heapsim: run a_update
# heapsim: run c_vacuum
# heapsim: run b_update2

setup { CREATE TABLE t (id integer, pad text, v smallint, k text, a integer); }
setup { INSERT INTO t (id, pad, v, k, a) SELECT g, repeat('x', 41), 0, 1::text, g FROM generate_series(1, 4) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET k = repeat('k', 0); }

session b
step b_begin { BEGIN; }
step b_update { UPDATE t SET v = v; }
step b_update2 { UPDATE t SET a = NULL; }
teardown { ROLLBACK; }

session c
step c_vacuum { VACUUM (FREEZE) t; }

session d
step d_begin { BEGIN; SELECT id FROM t FOR KEY SHARE; }
step d_rollback { ROLLBACK; }

permutation d_begin b_begin b_update d_rollback a_update c_vacuum
  b_update2
