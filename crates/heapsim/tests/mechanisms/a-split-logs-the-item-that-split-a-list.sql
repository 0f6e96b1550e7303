-- The new TID goes into the leaf's last posting list, whose last TID then starts the right half of a split. The
-- record has the new item although the left half does not.
CREATE TABLE t (a int);
INSERT INTO t SELECT 0 FROM generate_series(1, 1321);
CREATE INDEX t_a ON t (a) WITH (fillfactor = 100);
DELETE FROM t WHERE ctid = '(5,189)';
VACUUM (INDEX_CLEANUP on) t;
INSERT INTO t VALUES (0);
SELECT itemoffset, itemlen, htid FROM bt_page_items('t_a', 2);
