# heapsim: format 1
# heapsim: model warm
# heapsim: fault warm-equal-keys
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 4990025626462012732
# heapsim: expect violation page

setup { CREATE EXTENSION IF NOT EXISTS pageinspect; }
setup { CREATE TABLE t (id integer PRIMARY KEY, a integer); }
setup { INSERT INTO t (id, a) SELECT g, g FROM generate_series(1, 1) AS g; }
setup { CREATE INDEX t_2 ON t (id) INCLUDE (a); }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET a = a - 1; }

session witness
step witness { SELECT lp, lp_flags, t_infomask FROM heap_page_items(get_raw_page('t', 0)); }

permutation a_update witness
