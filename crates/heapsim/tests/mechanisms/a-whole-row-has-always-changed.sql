-- An index that refers to the whole row makes every update cold, even one that changes nothing.
CREATE TABLE t (id int, v int);
CREATE INDEX t_whole ON t ((t IS NOT NULL));
INSERT INTO t VALUES (1, 0), (2, NULL);
UPDATE t SET v = v;
SELECT lp, t_infomask2 FROM heap_page_items(get_raw_page('t', 0));
SELECT id, t IS NULL AS empty, t IS NOT NULL AS complete FROM t;
