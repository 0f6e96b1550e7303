-- COPY FREEZE marks its pages as it fills them, and does not pack a short value in a PLAIN column.
CREATE TABLE t (id int, k text STORAGE PLAIN);
BEGIN;
TRUNCATE t;
COPY t FROM stdin WITH (FREEZE);
1	one
2	\N
\.
COMMIT;
SELECT * FROM pg_visibility('t');
INSERT INTO t VALUES (3, 'one');
SELECT lp, lp_len, t_infomask FROM heap_page_items(get_raw_page('t', 0));
