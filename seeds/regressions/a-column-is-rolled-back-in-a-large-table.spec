# The aborted version of row 2 has a column more than the table, in the place of the ctid by which the foreign key's writes are followed.
# heapsim: format 2
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer PRIMARY KEY, a integer, v integer); }
setup { INSERT INTO t (id, a, v) SELECT g, g, 0 FROM generate_series(1, 279) AS g; }
setup { DELETE FROM t WHERE id BETWEEN 1 AND 1; }
setup { VACUUM t; }
setup { CREATE TABLE child (id integer, t_id integer, FOREIGN KEY (t_id) REFERENCES t (id) ON UPDATE CASCADE ON DELETE CASCADE); }
teardown { DROP TABLE t, child; }

session a
step a_begin { BEGIN; }
step a_alter { ALTER TABLE t ADD COLUMN added_1 integer DEFAULT 7; }
step a_update { UPDATE t SET id = 1 WHERE id = 2; }
step a_rollback { ROLLBACK; }

session b
step b_update { UPDATE t SET v = v WHERE id = 141; }
step b_update2 { UPDATE t SET a = id; }

permutation a_begin b_update a_alter a_update a_rollback b_update2
