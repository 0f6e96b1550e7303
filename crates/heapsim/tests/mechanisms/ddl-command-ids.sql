-- DDL writes the catalog over several commands, which shows in the next tuple's command id.
CREATE TABLE log (after text);
BEGIN;
CREATE TABLE a (id int);
INSERT INTO log VALUES ('a table');
CREATE TABLE b (id int PRIMARY KEY, body text, n int NOT NULL DEFAULT 1);
INSERT INTO log VALUES ('a key, TOAST and a default');
CREATE INDEX a_id ON a (id);
INSERT INTO log VALUES ('an index');
ALTER TABLE a ADD COLUMN note text DEFAULT 'x';
INSERT INTO log VALUES ('a column');
TRUNCATE b;
INSERT INTO log VALUES ('TRUNCATE');
DROP INDEX a_id;
INSERT INTO log VALUES ('DROP INDEX');
DROP TABLE b;
INSERT INTO log VALUES ('DROP TABLE');
COMMIT;
SELECT cmin, after FROM log;
