# heapsim: format 1
# heapsim: model pg18
# heapsim: fault index-delete-drops-posting-list
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 10558102736839680856
# heapsim: expect violation index-complete

setup { CREATE TABLE t (id integer, v integer, k text); }
setup { CREATE INDEX t_2 ON t (k); }
setup { INSERT INTO t (id, v, k) SELECT g, 0, repeat('k', 185) || g::text FROM generate_series(1, 23) AS g; }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; UPDATE t SET v = v; }
step a_rollback { ROLLBACK; }

session b
step b_begin { BEGIN; }
step b_update { UPDATE t SET v = NULL; }
teardown { ROLLBACK; }

session witness
setup { SET enable_seqscan = off; }
step witness { SELECT ctid, id FROM t WHERE k IS NOT NULL; }

permutation b_begin a_begin b_update a_rollback witness
