# heapsim: format 2
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 12294230313398137153
# heapsim: expect holds

setup { CREATE TABLE t (id integer PRIMARY KEY); }
setup { INSERT INTO t (id) SELECT g FROM generate_series(1, 1) AS g; }
setup { CREATE TABLE child (id integer, t_id integer, FOREIGN KEY (t_id) REFERENCES t (id) ON UPDATE CASCADE ON DELETE SET NULL); }
setup { INSERT INTO child SELECT id, id FROM t; }
teardown { DROP TABLE t, child; }

session a
step a_begin { BEGIN; }
step a_delete { DELETE FROM child; }
teardown { ROLLBACK; }

session b
step b_delete { DELETE FROM t; }
step b_delete2 { DELETE FROM t; }

permutation a_begin a_delete b_delete b_delete2
