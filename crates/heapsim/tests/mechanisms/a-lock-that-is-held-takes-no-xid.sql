-- An access exclusive lock takes an xid, even for a statement that then fails, but not if it is held already.
-- The gaps between the rows' xmins count the xids.
CREATE TABLE t (id int PRIMARY KEY);
INSERT INTO t VALUES (1);
BEGIN;
LOCK t;
SAVEPOINT s;
LOCK t;
DECLARE c CURSOR FOR SELECT id + 0 FROM t;
TRUNCATE t;
ROLLBACK;
INSERT INTO t VALUES (2);
DROP INDEX t_pkey;
INSERT INTO t VALUES (3);
BEGIN;
LOCK t;
SAVEPOINT s;
DROP INDEX t_pkey;
ROLLBACK;
INSERT INTO t VALUES (4);
SELECT xmin, id FROM t;
