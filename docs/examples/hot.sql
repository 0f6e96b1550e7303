-- A HOT chain, a cold update, and what VACUUM makes of them.
CREATE TABLE t (id int PRIMARY KEY, a int, v int);
CREATE INDEX t_a ON t (a);
INSERT INTO t VALUES (1, 10, 0), (2, 20, 0);
UPDATE t SET v = 1 WHERE id = 1;
UPDATE t SET v = 2 WHERE id = 1;
VACUUM t;
SET enable_seqscan = off;  -- so that a real server chooses the same plan
UPDATE t SET v = 3 WHERE id = 1;
UPDATE t SET a = 21 WHERE id = 2;
SELECT lp, lp_off, lp_flags, t_ctid FROM heap_page_items(get_raw_page('t', 0));
