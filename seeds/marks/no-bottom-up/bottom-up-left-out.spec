# heapsim: format 1
# heapsim: model no-bottom-up
# heapsim: block-size 1k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer PRIMARY KEY, a integer); }
setup { INSERT INTO t (id, a) SELECT g, g FROM generate_series(1, 27) AS g; }
setup { UPDATE t SET a = id; }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; }
teardown { ROLLBACK; }

permutation a_begin
