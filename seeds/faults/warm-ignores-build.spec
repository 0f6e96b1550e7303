# heapsim: format 1
# heapsim: model warm
# heapsim: fault warm-ignores-build
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 15625613980609726882
# heapsim: expect violation index-complete
# heapsim: run b_begin
# heapsim: run a_create
# heapsim: run b_rollback
# heapsim: run a_create until build-read-page 2
# heapsim: run b_update

setup { CREATE TABLE t (id integer PRIMARY KEY, b smallint); }
setup { INSERT INTO t (id, b) SELECT g, g % 1 FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_create { CREATE INDEX CONCURRENTLY t_3 ON t (b); }

session b
step b_begin { BEGIN; UPDATE t SET b = NULL; }
step b_rollback { ROLLBACK; }
step b_update { UPDATE t SET b = 1; }

permutation b_begin a_create b_rollback b_update
