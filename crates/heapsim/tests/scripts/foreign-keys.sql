-- Each action of a foreign key, and the row lock that its check leaves.
CREATE TABLE p (id int PRIMARY KEY, note text CHECK (note <> ''));
CREATE TABLE c (id serial, a int REFERENCES p ON DELETE CASCADE ON UPDATE SET NULL, b int DEFAULT 1 REFERENCES p ON DELETE SET DEFAULT, n int REFERENCES p);
INSERT INTO p SELECT g, 'p' FROM generate_series(1, 5) g;
INSERT INTO p VALUES (6, '');
INSERT INTO c (a, b, n) VALUES (2, 3, 4), (5, 3, NULL);
SELECT lp, (heap_tuple_infomask_flags(t_infomask, t_infomask2)).raw_flags FROM heap_page_items(get_raw_page('p', 0));
INSERT INTO c (a) VALUES (9);
DELETE FROM p WHERE id = 4;
DELETE FROM p WHERE id = 3;
UPDATE p SET id = 50 WHERE id = 5;
SELECT ctid, * FROM c;
DELETE FROM p WHERE id = 2;
SELECT ctid, * FROM c;
TRUNCATE p;
DROP TABLE p;
DROP TABLE p CASCADE;
