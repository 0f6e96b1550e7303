# heapsim: format 1
# heapsim: model pg18
# heapsim: fault update-misses-all-visible
# heapsim: block-size 2k
# heapsim: next-xid 1000
# heapsim: seed 14869023722817130844
# heapsim: expect violation vm
# heapsim: run a_begin
# heapsim: run a_rollback
# heapsim: run a_update until place-version
# heapsim: run b_vacuum
# heapsim: run a_update

setup { CREATE TABLE t (id integer PRIMARY KEY, b bigint, v integer, pad text STORAGE PLAIN); }
setup { INSERT INTO t (id, b, v, pad) SELECT g, g, 0, repeat('x', 626) FROM generate_series(1, 4) AS g; }
setup { UPDATE t SET v = v WHERE id = 1; }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step a_begin { BEGIN; UPDATE t SET v = v; }
step a_rollback { ROLLBACK; }
step a_update { UPDATE t SET v = v WHERE id >= 0; }

session b
step b_vacuum { VACUUM t; }

permutation a_begin a_rollback a_update b_vacuum
