-- The queries that scripts use to read pages and to make rows.
CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, k int, tags text[], doc jsonb, day date, raw bytea, u uuid, f float8);
INSERT INTO t (k, tags, doc, day, raw, u, f)
  SELECT g % 3, ARRAY['a', g::text], jsonb_build_object('g', g), '2026-02-27'::date + g, decode('0a0b', 'hex'), md5(g::text)::uuid, g / 8.0
  FROM generate_series(1, 4) g;
SELECT * FROM t;
INSERT INTO t (id) VALUES (9);
SELECT a.id, b.id FROM t a LEFT JOIN t b ON a.k = b.k AND a.id < b.id ORDER BY 1;
SELECT id, (SELECT max(id) FROM t u WHERE u.k = t.k), EXISTS (SELECT FROM t u WHERE u.id = t.id + 3) FROM t WHERE id NOT IN (SELECT 2) ORDER BY 1;
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT string_agg(i::text, '+') FROM n;
DELETE FROM t WHERE id = 4;
WITH few AS (SELECT k FROM t WHERE id < 3) SELECT k FROM few UNION ALL SELECT 7;
SELECT b, i.lp FROM generate_series(0, pg_relation_size('t') / 8192 - 1) b, LATERAL heap_page_items(get_raw_page('t', b)) i WHERE i.t_xmax <> 0;
PREPARE by_k(int) AS SELECT count(*) FROM t WHERE k = $1;
EXECUTE by_k(1);
SELECT setseed(0.5);
SELECT (random() * 1000)::int, jsonb_set(doc, '{g}', '9'), array_to_string(tags, '-'), split_part('a,b', ',', 2), format('%I=%L', 'a b', k) FROM t;
ANALYZE t;
SELECT relpages, reltuples FROM pg_class WHERE oid = 't'::regclass;
SELECT tuple_count, dead_tuple_count, free_space FROM pgstattuple('t');
SHOW enable_seqscan;
EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF, SUMMARY OFF, BUFFERS OFF) SELECT id FROM t WHERE k = 1;
