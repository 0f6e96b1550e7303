# heapsim: format 2
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 12460930338406137554
# heapsim: expect holds

setup { CREATE TABLE t (id integer, spare_1 text DEFAULT repeat('s', 0)); }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; }
step a_alter { ALTER TABLE t DROP COLUMN IF EXISTS spare_1; }
step a_truncate { TRUNCATE t; }
step a_copy { COPY t (id) FROM stdin WITH (FREEZE);
5
\.
}
step a_commit { COMMIT; }

session b
step b_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_select { SELECT id FROM t FOR NO KEY UPDATE SKIP LOCKED; }
teardown { ROLLBACK; }

permutation a_begin b_begin a_alter b_select a_truncate a_copy a_commit
