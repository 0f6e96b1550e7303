# heapsim: format 1
# heapsim: model pg18
# heapsim: fault btree-kill-stale-tid
# heapsim: block-size 32k
# heapsim: next-xid 1000
# heapsim: seed 16461553022044839819
# heapsim: expect violation index-complete
# heapsim: run a_select until kill-entries
# heapsim: run b_vacuum
# heapsim: run c_insert
# heapsim: run a_select

setup { CREATE TABLE t (id integer, b smallint, pad text); }
setup { INSERT INTO t (id, b, pad) SELECT g, 1, repeat('x', 3003) FROM generate_series(1, 10) AS g; }
setup { CREATE INDEX t_3 ON t (b); }
setup { DELETE FROM t; }
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step a_select { SELECT id FROM t WHERE b IS NOT NULL; }

session b
step b_vacuum { VACUUM t; }

session c
step c_insert { INSERT INTO t (id, b, pad) VALUES (1, 1, repeat('x', 1)); }

permutation a_select b_vacuum c_insert
