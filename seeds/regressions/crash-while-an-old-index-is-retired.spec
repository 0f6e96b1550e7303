# heapsim: format 2
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 11313185661404410716
# heapsim: expect holds
# heapsim: run b_begin
# heapsim: run a_reindex until build-phase 4
# heapsim: run a_reindex until record-commit
# heapsim: run c_insert
# heapsim: run b_select
# heapsim: run a_reindex
# heapsim: run d_call

setup { CREATE TABLE t (id integer, k text); }
setup { CREATE INDEX t_1 ON t (k); }
teardown { DROP TABLE t; }

session a
step a_reindex { REINDEX INDEX CONCURRENTLY t_1; }

session b
step b_begin { BEGIN; }
step b_select { SELECT id FROM t FOR SHARE; }
teardown { ROLLBACK; }

session c
step c_insert { INSERT INTO t (id, k) SELECT g, repeat('k', 1) FROM generate_series(1, 1) AS g; }

session d
step d_call { CALL heapsim.crash(); }

permutation b_begin a_reindex c_insert b_select d_call
