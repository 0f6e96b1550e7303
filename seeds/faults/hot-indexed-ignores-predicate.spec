# heapsim: format 1
# heapsim: model hot-indexed
# heapsim: fault hot-indexed-ignores-predicate
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 635340061525167378
# heapsim: expect violation index-sound

setup { CREATE TABLE t (id integer, b integer); }
setup { CREATE INDEX t_4 ON t ((id - id % 10)) WHERE b < 1; }
setup { INSERT INTO t (id, b) SELECT g, g % 1 FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET b = 1; }

session witness
setup { SET enable_seqscan = off; }
step witness { SELECT ctid, id FROM t WHERE id - id % 10 IS NOT NULL AND b < 1; }

permutation a_update witness
