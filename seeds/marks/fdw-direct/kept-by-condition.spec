# heapsim: format 1
# heapsim: model fdw-direct
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE p (id integer, part integer DEFAULT 0) PARTITION BY LIST (part); }
setup { CREATE TABLE t PARTITION OF p FOR VALUES IN (0); }
teardown { DROP TABLE p, t; }

session a
step a_update { UPDATE t SET id = 1 WHERE now() IS NULL; }

permutation a_update
