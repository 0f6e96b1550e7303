# heapsim: format 2
# heapsim: model fdw-row-by-row
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 763441215394308777
# heapsim: expect holds

setup { CREATE TABLE t (id integer PRIMARY KEY, spare_1 text DEFAULT repeat('s', 0), a integer, b bigint, v smallint, code character(3)); }
setup { INSERT INTO t (id, a, b, v, code) SELECT g, g, g, 0, g::text FROM generate_series(1, 1) AS g; }
setup { CREATE OR REPLACE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.v := old.v + 1; RETURN NEW; END $$; }
setup { CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION touch(); }
teardown { DROP TABLE t; }

session a
step a_alter { ALTER TABLE t DROP COLUMN IF EXISTS spare_1; }
step a_insert { INSERT INTO t (id, a, b, v, code) VALUES (1, 1, 1, 0, 1::text) ON CONFLICT (id) DO UPDATE SET a = t.v + excluded.b; }
step a_update { UPDATE t SET code = 1::text; }

permutation a_alter a_insert a_update
