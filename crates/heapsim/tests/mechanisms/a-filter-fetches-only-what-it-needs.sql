-- The TOAST table's page is full and has a dead value, so the first fetch from it prunes it. A test for null,
-- a comparison with a text of another length, and a condition that is never reached fetch nothing.
CREATE TABLE t (id int, k text STORAGE EXTERNAL);
INSERT INTO t SELECT g, repeat('k', 2500) FROM generate_series(1, 3) g;
DELETE FROM t WHERE id = 1;
SELECT id FROM t WHERE k IS NOT NULL;
SELECT id FROM t WHERE k = 'short';
SELECT id FROM t WHERE id > 0 OR k > 'a';
SELECT id FROM t WHERE upper(k) > 'A' AND id > 9;
EXPLAIN (COSTS OFF) SELECT id FROM t WHERE id IN (1, 2, 3) AND length(k) = 2 AND k = 'b' AND k > 'a';
SELECT id FROM t WHERE k > 'a';
