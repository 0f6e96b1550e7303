-- COPY keeps the page that it has filled pinned, so its own unique check cannot prune it.
CREATE TABLE t (id int PRIMARY KEY, pad char(2600) STORAGE PLAIN);
INSERT INTO t VALUES (1, '');
UPDATE t SET pad = 'x';
COPY t FROM stdin;
1	y
\.
SELECT lp, lp_flags FROM heap_page_items(get_raw_page('t', 0));
