# VACUUM shortens a TOAST table under that table's own lock, which only a writer of long values holds.
setup { CREATE TABLE t (id int, body text STORAGE EXTERNAL); }
setup { INSERT INTO t SELECT g, repeat('x', 9000) FROM generate_series(1, 3) g; }
setup { DELETE FROM t WHERE id > 1; }
teardown { DROP TABLE t; }

session reader
step read { BEGIN; LOCK t IN ACCESS SHARE MODE; }
step end { COMMIT; }

session vacuumer
step vacuum { VACUUM t; }
step xid { INSERT INTO t VALUES (4, ''); SELECT txid_current() - min(xmin::text::bigint) AS xids FROM t; }

permutation read vacuum xid end
