# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 1k
# heapsim: next-xid 1000
# heapsim: seed 6623126921640071565
# heapsim: expect holds
# A crash leaves a half-built index, whose entries VACUUM is right not to remove.
# heapsim: run a_create until build-read-page 3
# heapsim: run c_call
# heapsim: run a_create
# heapsim: run a_update
# heapsim: run b_vacuum

setup { CREATE TABLE t (id integer, b bigint); }
setup { INSERT INTO t (id, b) SELECT g, 1 FROM generate_series(1, 23) AS g; }
teardown { DROP TABLE t; }

session a
step a_create { CREATE INDEX CONCURRENTLY t_3 ON t USING hash (id); }
step a_update { UPDATE t SET b = b; }

session b
step b_vacuum { VACUUM t; }

session c
setup { CALL heapsim.full_page_writes(true); }
step c_call { CALL heapsim.crash(); }

permutation a_create c_call a_update b_vacuum
