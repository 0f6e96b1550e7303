# heapsim: format 1
# heapsim: model fdw-direct
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, a integer, v integer); }
setup { CREATE OR REPLACE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.a := old.v + 1; RETURN NEW; END $$; }
setup { CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION touch(); }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = v; }

permutation a_update
