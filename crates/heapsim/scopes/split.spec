# An insert that splits a leaf, against an index-only scan and VACUUM.
# A leaf holds four keys, and the second one is full.
setup
{
  CREATE TABLE t (id int, k text STORAGE PLAIN) WITH (fillfactor = 50);
  INSERT INTO t SELECT g, repeat('k', current_setting('block_size')::int / 6) || (8 + 2 * g)
    FROM generate_series(1, 12) g;
  CREATE INDEX t_k ON t (k) WITH (fillfactor = 100);
}
setup { VACUUM FREEZE t; }
setup { DELETE FROM t WHERE id = 3; }
teardown { DROP TABLE t; }

session reader
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step read { SELECT right(k, 2) FROM t; }

session writer
step insert { INSERT INTO t VALUES (0, repeat('k', current_setting('block_size')::int / 6) || 25); }

session vacuumer
step vacuum { VACUUM t; }
