# A cursor keeps no lock on the index of a TOAST table, and reads on through the one that replaces it.
setup { CREATE TABLE t (long text STORAGE EXTERNAL); INSERT INTO t VALUES (repeat('v', 3000)); }
teardown { DROP TABLE t; }

session a
step open { BEGIN; DECLARE c CURSOR FOR SELECT md5(long) FROM t; }
step read { FETCH c; COMMIT; }

session b
step rebuild { REINDEX TABLE t; }

permutation open rebuild read
