# heapsim: format 1
# heapsim: model vm-on-access
# heapsim: fault vm-on-access-ignores-dead-pointer
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 9344711191398858086
# heapsim: expect violation vm

setup { CREATE EXTENSION IF NOT EXISTS pg_visibility; }
setup { CREATE TABLE t (id integer, k text); }
setup { INSERT INTO t (id, k) SELECT g, repeat('k', 1347) FROM generate_series(1, 3) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET k = k; }
step a_select { SELECT ctid FROM t; }

session witness
step witness { SELECT * FROM pg_check_visible('t'); }

permutation a_update a_select witness
