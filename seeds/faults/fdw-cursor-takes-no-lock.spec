# heapsim: format 1
# heapsim: model fdw-row-by-row
# heapsim: fault fdw-cursor-takes-no-lock
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 8709371129873690709
# heapsim: expect violation answer

setup { CREATE TABLE t (id integer, b bigint); }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; }
step a_update { UPDATE t SET b = b; }
step a_commit { COMMIT; }

session b
step b_insert { INSERT INTO t (id, b) VALUES (1, 1); }
step b_update { UPDATE t SET id = 1; }

permutation b_insert a_begin a_update b_update a_commit
