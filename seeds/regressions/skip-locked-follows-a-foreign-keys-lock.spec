# As on 18.6, b waits in spite of SKIP LOCKED: the version that it sees is locked FOR KEY SHARE, by the check of c's insert.
# heapsim: format 2
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer PRIMARY KEY, v integer); }
setup { INSERT INTO t (id, v) SELECT g, 0 FROM generate_series(1, 3) AS g; }
setup { CREATE TABLE child (id integer, t_id integer, FOREIGN KEY (t_id) REFERENCES t (id) ON DELETE RESTRICT); }
teardown { DROP TABLE t, child; }

session a
step a_update { UPDATE t SET v = v; }

session b
step b_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_select { SELECT id FROM t WHERE id = 1 FOR KEY SHARE NOWAIT; }
step b_select2 { SELECT id FROM t WHERE id = 3 FOR NO KEY UPDATE SKIP LOCKED; }
teardown { ROLLBACK; }

session c
step c_begin { BEGIN; }
step c_insert { INSERT INTO child VALUES (1, 3); }
step c_update { UPDATE t SET v = v; }
teardown { ROLLBACK; }

permutation b_begin c_begin b_select c_insert a_update c_update
  b_select2
