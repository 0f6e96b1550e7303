# heapsim: format 1
# heapsim: model hot-expanded
# heapsim: fault hot-expanded-forgets-summary
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 4875448471242988764
# heapsim: expect violation index-complete

setup { CREATE TABLE t (id integer, b smallint); }
setup { CREATE INDEX t_4 ON t (b) WHERE b < 2; }
setup { INSERT INTO t (id, b) SELECT g, g FROM generate_series(1, 2) AS g; }
setup { CREATE INDEX t_2 ON t USING brin (b); }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET b = NULL WHERE id = 2; }

session witness
setup { SET enable_seqscan = off; }
step witness { SELECT ctid, id FROM t WHERE b IS NULL; }

permutation a_update witness
