# heapsim: format 1
# heapsim: model fdw-direct
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE p (id integer, v integer, part integer DEFAULT 0) PARTITION BY LIST (part); }
setup { CREATE TABLE t PARTITION OF p FOR VALUES IN (0); }
setup { UPDATE t SET v = v; }
teardown { DROP TABLE p, t; }

session a
step a_select { SELECT count(*) FROM t; }

permutation a_select
