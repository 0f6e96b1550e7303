-- VACUUM leaves one line pointer, so COPY's record does not start the page afresh, and lists its offsets.
CREATE TABLE t (id int PRIMARY KEY);
INSERT INTO t VALUES (1), (2);
DELETE FROM t;
VACUUM (TRUNCATE false) t;
COPY t FROM stdin;
3
\.
