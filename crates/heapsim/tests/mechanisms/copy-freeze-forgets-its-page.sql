-- Making the visibility map sends a message that the backend itself reads only at its next statement. So the
-- INSERT has forgotten the page where COPY ended, and looks for one afresh.
CREATE TABLE t (id int, pad char(400) DEFAULT '') WITH (fillfactor = 10);
BEGIN;
TRUNCATE t;
COPY t (id) FROM stdin WITH (FREEZE);
1
2
3
\.
INSERT INTO t VALUES (4, NULL);
COMMIT;
SELECT ctid, id FROM t;
