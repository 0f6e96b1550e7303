# An update back to a row's old unique key against an insert of an equal key, and VACUUM.
# The old entry is still there, and the three keys are equal without being the same.
setup
{
  CREATE TABLE t (id int PRIMARY KEY, k numeric UNIQUE);
  INSERT INTO t VALUES (1, 10.0);
}
setup { UPDATE t SET k = 11; }
teardown { DROP TABLE t; }

session updater
step update { UPDATE t SET k = 10.00 WHERE id = 1; }

session inserter
step insert { INSERT INTO t VALUES (2, 10); }

session vacuumer
step vacuum { VACUUM t; }
