# heapsim: format 1
# heapsim: model vm-on-access
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer); }
setup { INSERT INTO t (id) SELECT g FROM generate_series(1, 1) AS g; }
setup { VACUUM t; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = v; }

permutation a_update
