# heapsim: format 1
# heapsim: model phot
# heapsim: fault phot-unique-ignores-hops
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 18054082321272548794
# heapsim: expect violation unique

setup { CREATE TABLE t (id integer PRIMARY KEY, b integer); }
setup { CREATE INDEX t_2 ON t (b); }
setup { INSERT INTO t (id, b) SELECT g, g FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET id = 2; }
step a_insert { INSERT INTO t (id, b) VALUES (1, 1); }

permutation a_update a_insert
