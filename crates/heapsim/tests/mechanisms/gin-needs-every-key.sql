-- A row matches only if it has each key, and a row without keys is still found by a search for none.
CREATE TABLE t (id int, tags int[]);
CREATE INDEX ON t USING gin (tags);
INSERT INTO t VALUES (1, '{1,2}'), (2, '{2,3}'), (3, '{1,2,3}'), (4, '{}'), (5, NULL);
SET enable_seqscan = off;
SELECT id FROM t WHERE tags @> '{1,2}';
SELECT id FROM t WHERE tags @> '{}';
