# heapsim: format 1
# heapsim: model fdw-direct
# heapsim: fault fdw-pushes-past-local-trigger
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 8709371129873690709
# heapsim: expect violation answer

setup { CREATE EXTENSION IF NOT EXISTS pageinspect; }
setup { CREATE TABLE t (id integer, a integer, v integer); }
setup { INSERT INTO t (id, a, v) SELECT g, g, 0 FROM generate_series(1, 2) AS g; }
setup { CREATE OR REPLACE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.a := old.v + 1; RETURN NEW; END $$; }
setup { CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION touch(); }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = v; }

session witness
step witness { SELECT lp, lp_flags, t_infomask FROM heap_page_items(get_raw_page('t', 0)); }

permutation a_update witness
