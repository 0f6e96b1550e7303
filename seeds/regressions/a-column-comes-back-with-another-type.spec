# The aborted versions have integers where the table has text, and must not hide the rows that a condition on that column finds.
# heapsim: format 2
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, v integer); }
setup { INSERT INTO t SELECT g, 0 FROM generate_series(1, 300) AS g; }
teardown { DROP TABLE t; }

session a
step undone { BEGIN; ALTER TABLE t ADD COLUMN c integer DEFAULT 7; UPDATE t SET c = id WHERE id = 2; ROLLBACK; }
step add { ALTER TABLE t ADD COLUMN c text DEFAULT 'm'; }
step fill { UPDATE t SET c = 'k3' WHERE id = 200; }
step look { SELECT id FROM t WHERE c = 'k3'; }
step change { UPDATE t SET v = 1 WHERE c = 'm'; }

permutation undone add fill look change
