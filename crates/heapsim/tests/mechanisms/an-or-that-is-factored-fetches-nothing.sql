-- The planner reduces this condition to b < 1, so no long value is fetched and no TOAST page pruned.
CREATE TABLE t (b int, k text STORAGE EXTERNAL);
INSERT INTO t SELECT g, repeat('k', 3990) FROM generate_series(1, 2) g;
DELETE FROM t WHERE b = 1;
SELECT b FROM t WHERE b < 1 OR k BETWEEN 'k' AND 'l' AND b < 1;
