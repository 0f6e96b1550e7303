# heapsim: format 1
# heapsim: model phot
# heapsim: fault phot-kills-root
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 11400714819323198486
# heapsim: expect violation answer

setup { CREATE TABLE t (id integer PRIMARY KEY, a integer) WITH (fillfactor = 10); }
setup { INSERT INTO t (id, a) SELECT g, g FROM generate_series(1, 13) AS g; }
setup { CREATE INDEX t_4 ON t (a); }
setup { UPDATE t SET a = 1; }
setup { DELETE FROM t WHERE id = 2; }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; }
teardown { ROLLBACK; }

session witness
step witness { SELECT id FROM t; }

permutation a_begin witness
