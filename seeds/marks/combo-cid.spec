# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, v smallint); }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; }
step a_insert { INSERT INTO t (id, v) VALUES ('13', '0'); }
step a_update { UPDATE t SET v = v; }
teardown { ROLLBACK; }

permutation a_begin a_insert a_update
