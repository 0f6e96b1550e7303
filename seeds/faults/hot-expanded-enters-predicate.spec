# heapsim: format 1
# heapsim: model hot-expanded
# heapsim: fault hot-expanded-enters-predicate
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 878018370613331932
# heapsim: expect violation index-complete

setup { CREATE TABLE t (id integer, v smallint, name character varying(12)); }
setup { CREATE INDEX t_2 ON t (name) WHERE v < 2; }
setup { INSERT INTO t (id, v, name) SELECT g, 0, 'Name' FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = 1; }
step a_update2 { UPDATE t SET v = v + 1; }
step a_update3 { UPDATE t SET v = 1; }

session witness
setup { SET enable_seqscan = off; }
step witness { SELECT ctid, id FROM t WHERE name IS NOT NULL AND v < 2; }

permutation a_update a_update2 a_update3 witness
