# A TID scan against an update and VACUUM.
# Each page starts with two rows and room for two more versions.
setup
{
  CREATE TABLE t (id int PRIMARY KEY, a int, v int, pad text STORAGE PLAIN) WITH (fillfactor = 60);
  CREATE INDEX t_a ON t (a);
  INSERT INTO t SELECT g, g, 0, repeat('x', current_setting('block_size')::int / 5)
    FROM generate_series(1, 12) g;
}
setup { VACUUM FREEZE t; }
setup { DELETE FROM t WHERE id = 5; }
teardown { DROP TABLE t; }

session reader
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step read { SELECT id FROM t WHERE ctid IN ('(0,1)', '(1,1)', '(2,1)', '(2,2)', '(2,3)', '(3,1)', '(4,1)'); }

session writer
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step update { UPDATE t SET a = 60 WHERE id = 6; }

session vacuumer
step vacuum { VACUUM t; }
