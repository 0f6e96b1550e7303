# heapsim: format 1
# heapsim: model hot-expanded
# heapsim: fault hot-expanded-operator-equality
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 15433551208082669619
# heapsim: expect violation index-complete

setup { CREATE TABLE t (id integer, n numeric); }
setup { CREATE INDEX t_1 ON t ((n + 0)); }
setup { INSERT INTO t (id, n) SELECT g, round(g::numeric, g) FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET n = round(n, 2); }

permutation a_update
