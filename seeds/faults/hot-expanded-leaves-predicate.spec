# heapsim: format 1
# heapsim: model hot-expanded
# heapsim: fault hot-expanded-leaves-predicate
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 6260705749512347486
# heapsim: expect violation index-sound

setup { CREATE TABLE t (id integer, a integer, b integer); }
setup { CREATE INDEX t_1 ON t (a) WHERE b < 3; }
setup { INSERT INTO t (id, a, b) SELECT g, g, g FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET b = NULL; }

session witness
setup { SET enable_seqscan = off; }
step witness { SELECT ctid, id FROM t WHERE a IS NOT NULL AND b < 3; }

permutation a_update witness
