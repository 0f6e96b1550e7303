-- Updates that each change one of five indexes, on pages with room: the case for WARM, PHOT and their successor.
CREATE TABLE m (id int PRIMARY KEY, a int, b int, c int, d int) WITH (fillfactor = 50);
INSERT INTO m SELECT g, g, g, g, g FROM generate_series(1, 20000) g;
CREATE INDEX m_a ON m (a);
CREATE INDEX m_b ON m (b);
CREATE INDEX m_c ON m (c);
CREATE INDEX m_d ON m (d);
VACUUM m;
UPDATE m SET a = a + 1 WHERE id % 4 = 0;
UPDATE m SET b = b + 1 WHERE id % 4 = 0;
UPDATE m SET a = a + 1 WHERE id % 4 = 0;
UPDATE m SET a = a + 1 WHERE id % 4 = 0;
UPDATE m SET c = c + 1 WHERE id % 4 = 0;
UPDATE m SET d = d + 1 WHERE id % 4 = 0;
VACUUM m;
SET enable_seqscan = off;
SELECT count(a) FROM m WHERE a > 0;
