# heapsim: format 1
# heapsim: model hot-expanded
# heapsim: fault hot-expanded-skips-include
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 11736087994150689325
# heapsim: expect violation index-complete

setup { CREATE TABLE t (id integer, b smallint, v integer, k text); }
setup { INSERT INTO t (id, b, v, k) SELECT g, g, 0, repeat('k', 0) FROM generate_series(1, 1) AS g; }
setup { CREATE INDEX t_1 ON t (b) INCLUDE (k) WHERE v < 2; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET k = 1::text; }

permutation a_update
