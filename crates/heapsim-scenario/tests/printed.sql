CREATE EXTENSION IF NOT EXISTS btree_gist;
CREATE TABLE t (id integer PRIMARY KEY, "order" text STORAGE EXTERNAL NOT NULL DEFAULT 'it''s', n numeric(5,2) DEFAULT (1 + 2)) WITH (fillfactor = 50, autovacuum_enabled = off, vacuum_index_cleanup = auto);
CREATE TABLE IF NOT EXISTS "U" (a integer, b character(2) UNIQUE, at timestamp without time zone DEFAULT localtimestamp, PRIMARY KEY (a), CONSTRAINT k UNIQUE (a, b) INCLUDE (at));
CREATE UNIQUE INDEX CONCURRENTLY IF NOT EXISTS i ON t (id DESC NULLS LAST, (n + 0)) INCLUDE (n) WITH (deduplicate_items = off) WHERE n > 0;
CREATE INDEX ON t USING brin (id) WITH (pages_per_range = 1);
ALTER TABLE t SET (vacuum_truncate = off), ALTER COLUMN "order" SET STORAGE MAIN, ADD COLUMN tags integer[], ADD UNIQUE (tags);
CREATE OR REPLACE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $x$ BEGIN NEW.n := old.n + length('$$'); RETURN NEW; END $x$;
CREATE TRIGGER g BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION f();
INSERT INTO t AS x (id, n) VALUES (1, DEFAULT), (2, -1.50) ON CONFLICT (id, (n + 0)) WHERE n > 0 DO UPDATE SET n = excluded.n WHERE x.n IS NOT NULL RETURNING x.*;
INSERT INTO t SELECT g FROM generate_series(3, 4) AS s(g) ON CONFLICT ON CONSTRAINT t_pkey DO NOTHING;
COPY t (id, "order", n) FROM stdin;
5	a\tb\\	\N
\.
BEGIN ISOLATION LEVEL REPEATABLE READ;
SET LOCAL lock_timeout = 100;
LOCK TABLE t, "U" IN SHARE ROW EXCLUSIVE MODE NOWAIT;
SAVEPOINT s;
UPDATE t SET n = (-3)::numeric, tags = ARRAY[id, -id] WHERE NOT (id = 1 OR id IN (2, 3)) RETURNING tags[1] AS first;
ROLLBACK TO SAVEPOINT s;
DECLARE c NO SCROLL CURSOR FOR SELECT * FROM t ORDER BY n NULLS FIRST LIMIT 2 OFFSET 1 FOR NO KEY UPDATE SKIP LOCKED;
MOVE 1 FROM c;
FETCH ALL FROM c;
CLOSE ALL;
COMMIT;
SELECT id - (id - 1) - -1, (id + 1) * -(-id), id & (id + 1), (~id) + 1, (id > 1) = (n BETWEEN 1 AND 2), (ctid::text::point)[0] FROM t;
SELECT left("order", 1), count(DISTINCT n) FILTER (WHERE id = ANY ('{1}')), row_number() OVER () FROM t GROUP BY 1 HAVING count(*) > 0;
EXPLAIN (COSTS OFF) DELETE FROM t WHERE CASE id WHEN 1 THEN true ELSE "order" NOT LIKE 'a%' END;
SET default_transaction_isolation = 'repeatable read';
RESET enable_seqscan;
VACUUM (FREEZE, PROCESS_TOAST off, INDEX_CLEANUP on, TRUNCATE off) t, "U";
\x on
\echo 'it''s:  done'
DROP TABLE IF EXISTS t, "U" CASCADE;
