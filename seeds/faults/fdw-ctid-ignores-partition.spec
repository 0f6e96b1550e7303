# heapsim: format 1
# heapsim: model fdw-row-by-row
# heapsim: fault fdw-ctid-ignores-partition
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 1
# heapsim: expect violation answer

setup { CREATE TABLE p (id integer, part integer DEFAULT 0) PARTITION BY LIST (part); }
setup { CREATE TABLE t PARTITION OF p FOR VALUES IN (0); }
setup { CREATE TABLE u PARTITION OF p FOR VALUES IN (1); }
setup { INSERT INTO u (id, part) VALUES (2, 1); }
setup { INSERT INTO t (id) SELECT g FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE p, t, u; }

session a
step a_update { UPDATE p SET id = id WHERE id > 1; }

session witness
step witness { SELECT id FROM t; }

permutation a_update witness
