# heapsim: format 2
# heapsim: model pg18
# heapsim: fault rewrite-clears-keys-updated
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect violation lock

setup { CREATE TABLE t (id integer PRIMARY KEY); }
setup { CREATE TABLE child (t_id integer REFERENCES t); }
setup { INSERT INTO t VALUES (1); }
teardown { DROP TABLE child, t; }

session a
step a_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1; }
step a_insert { INSERT INTO child VALUES (1); }
step a_commit { COMMIT; }

session b
step b_delete { DELETE FROM t; }
step b_vacuum { VACUUM (FULL) t; }
step b_select { SELECT t_id FROM child; }

permutation a_begin b_delete b_vacuum a_insert a_commit b_select
