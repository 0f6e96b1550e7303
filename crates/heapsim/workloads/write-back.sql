-- Eight rounds that write an indexed column back unchanged, on full pages.
-- From "Expanding HOT updates for expression and partial indexes" on pgsql-hackers.
CREATE TABLE w (id int, a int, d int, c int);
INSERT INTO w SELECT g, g, g, 0 FROM generate_series(1, 1000000) g;
CREATE INDEX w_a ON w (a);
CREATE INDEX w_d ON w (d);
VACUUM w;
UPDATE w SET a = a, c = c + 1;
UPDATE w SET a = a, c = c + 1;
UPDATE w SET a = a, c = c + 1;
UPDATE w SET a = a, c = c + 1;
UPDATE w SET a = a, c = c + 1;
UPDATE w SET a = a, c = c + 1;
UPDATE w SET a = a, c = c + 1;
UPDATE w SET a = a, c = c + 1;
