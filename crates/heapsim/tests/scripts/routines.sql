-- The PL/pgSQL of test helpers, with psql's variables around it.
\set table t
CREATE TABLE :table (id int PRIMARY KEY, v int);
CREATE FUNCTION twice(n int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT n * 2';
CREATE FUNCTION chain(rel text, first tid) RETURNS TABLE (place tid, depth int) LANGUAGE plpgsql AS $$
DECLARE next tid;
BEGIN
  place := first;
  depth := 0;
  LOOP
    RETURN NEXT;
    EXECUTE format('SELECT t_ctid FROM heap_page_items(get_raw_page(%L, 0)) WHERE lp = $1', rel) INTO next USING (place::text::point)[1]::int;
    EXIT WHEN next = place;
    place := next;
    depth := depth + 1;
  END LOOP;
END $$;
DO $$
DECLARE r record;
BEGIN
  FOR i IN 1..3 LOOP
    BEGIN
      INSERT INTO t VALUES (i % 2, twice(i));
    EXCEPTION WHEN unique_violation THEN
      UPDATE t SET v = v + 1 WHERE id = i % 2;
      RAISE NOTICE 'row % was there: %', i, SQLERRM;
    END;
  END LOOP;
  FOR r IN SELECT * FROM t LOOP
    IF r.v > 3 THEN PERFORM twice(r.v); ELSE RAISE NOTICE '%', r; END IF;
  END LOOP;
END $$;
SELECT * FROM chain(:'table', '(0,1)');
SELECT count(*) AS rows, count(*) > 1 AS many FROM t \gset
\if :many
SELECT :rows AS counted \gx
\else
SELECT 'too few';
\endif
\pset null (none)
SELECT NULL AS nothing;
DO $$ BEGIN RAISE EXCEPTION 'stop at %', (SELECT max(v) FROM t); END $$;
