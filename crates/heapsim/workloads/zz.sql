-- A load, a deletion from every page and VACUUM FREEZE: what removing xl_heap_visible saves.
-- From "eliminate xl_heap_visible to reduce WAL" on pgsql-hackers, where each load has 180,000,000 rows.
CREATE TABLE zz (i int);
INSERT INTO zz SELECT g FROM generate_series(1, 18000) g;
INSERT INTO zz SELECT g FROM generate_series(1, 18000) g;
DELETE FROM zz WHERE (replace(replace(ctid::text, '(', '{'), ')', '}')::int[])[2] = 7;
VACUUM FREEZE zz;
