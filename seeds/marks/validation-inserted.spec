# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, a integer); }
setup { INSERT INTO t (id, a) SELECT g, g FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_create { CREATE INDEX CONCURRENTLY t_4 ON t USING brin (a); }

permutation a_create
