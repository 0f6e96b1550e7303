# heapsim: format 1
# heapsim: model fdw-direct
# heapsim: fault fdw-pushes-past-local-condition
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 1
# heapsim: expect violation answer

setup { CREATE TABLE p (id integer, part integer DEFAULT 0) PARTITION BY LIST (part); }
setup { CREATE TABLE t PARTITION OF p FOR VALUES IN (0); }
setup { INSERT INTO t (id) SELECT g FROM generate_series(1, 2) AS g; }
teardown { DROP TABLE p, t; }

session a
step a_update { UPDATE t SET id = 1 WHERE now() IS NULL; }

session witness
step witness { SELECT id FROM t; }

permutation a_update witness
