# More states than the benchmark lets the explorer visit.
setup { CREATE TABLE t (id int PRIMARY KEY, a int, v int); CREATE INDEX t_a ON t (a); }
setup { INSERT INTO t SELECT g, g, 0 FROM generate_series(1, 4) g; }
teardown { DROP TABLE t; }

session reader
step read { SELECT a FROM t WHERE a > 0; }

session updater
step update { UPDATE t SET a = a + 10 WHERE id <= 2; }

session deleter
step delete { DELETE FROM t WHERE id = 3; }
step insert { INSERT INTO t VALUES (3, 3, 1); }

session vacuumer
step vacuum { VACUUM t; }
