-- 1e2 is a numeric, and so are the values of a series that ends with it.
CREATE TABLE t (id int, n numeric);
INSERT INTO t SELECT g, g FROM generate_series(1, 1e2, 40) g;
SELECT g / 2 AS half FROM generate_series(1e1, 8, -1) g;
SELECT * FROM t;
