# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, at timestamp without time zone); }
setup { INSERT INTO t (id, at) SELECT g, '2026-01-1'::timestamp without time zone FROM generate_series(1, 2) AS g; }
setup { CREATE INDEX t_2 ON t (at); }
setup { DELETE FROM t WHERE id = 1; }
setup { VACUUM t; }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; }
teardown { ROLLBACK; }

permutation a_begin
