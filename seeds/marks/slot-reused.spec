# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer); }
setup { INSERT INTO t (id) SELECT g FROM generate_series(1, 2) AS g; }
setup { DELETE FROM t WHERE id IN (1); }
setup { VACUUM t; }
teardown { DROP TABLE t; }

session a
step a_insert { INSERT INTO t (id) VALUES ('13'); }

permutation a_insert
