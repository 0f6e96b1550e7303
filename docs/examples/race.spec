# An index-only scan against a deletion and VACUUM.
setup
{
  CREATE TABLE t (id int PRIMARY KEY);
  INSERT INTO t VALUES (1), (2), (3);
}
teardown { DROP TABLE t; }

session reader
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step read { SELECT id FROM t WHERE id > 0; }

session writer
step delete { DELETE FROM t WHERE id = 2; }
step vacuum { VACUUM t; }
