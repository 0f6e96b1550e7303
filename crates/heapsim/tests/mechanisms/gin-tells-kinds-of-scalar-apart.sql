-- GIN files a number, a key and an object's string under different entries, so a search visits, and hints, only
-- the rows that have the right kind. A string in an array counts as a key.
CREATE TABLE t (doc jsonb);
CREATE INDEX t_doc ON t USING gin (doc);
INSERT INTO t VALUES ('{"a": "2"}'), ('{"a": 2}'), ('{"a": 1, "2": 1}'), ('{"a": ["2"]}'), ('{"a": "true"}'),
  ('{"a": true}'), ('{"a": "null"}'), ('{"a": null}'), ('{"b": "a", "c": "2"}'), ('{"b": ["a"], "c": "2"}');
SET enable_seqscan = off;
SELECT * FROM t WHERE doc @> '{"a": "2"}';
SELECT lp FROM heap_page_items(get_raw_page('t', 0)) WHERE t_infomask & 256 <> 0;
SELECT * FROM t WHERE doc @> '{"a": true}';
SELECT * FROM t WHERE doc @> '{"a": "null"}';
SELECT * FROM t WHERE doc @> '{"a": ["2"]}';
SELECT lp FROM heap_page_items(get_raw_page('t', 0)) WHERE t_infomask & 256 <> 0;
