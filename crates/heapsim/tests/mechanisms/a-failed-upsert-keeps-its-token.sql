-- An error between a speculative insert and its end leaves the backend's token in t_ctid.
CREATE TABLE t (id int PRIMARY KEY, v int UNIQUE);
INSERT INTO t VALUES (1, 0) ON CONFLICT (id) DO NOTHING;
INSERT INTO t VALUES (2, 0) ON CONFLICT (id) DO NOTHING;
SELECT lp, t_ctid FROM heap_page_items(get_raw_page('t', 0));
