-- The planner takes what all arms of an OR share out of it, before it looks for an index.
CREATE TABLE t (a int, b int, c int);
CREATE INDEX t_a ON t (a);
INSERT INTO t SELECT g % 3, g, -g FROM generate_series(1, 9) g;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
EXPLAIN (COSTS OFF) SELECT * FROM t WHERE (a = 1 AND b = 4) OR (c = -7 AND a = 1);
SELECT * FROM t WHERE (a = 1 AND b = 4) OR (c = -7 AND a = 1);
EXPLAIN (COSTS OFF) DELETE FROM t WHERE (a = 2 AND b = 5) OR a = 2;
DELETE FROM t WHERE (a = 2 AND b = 5) OR a = 2;
