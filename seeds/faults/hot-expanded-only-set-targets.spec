# heapsim: format 1
# heapsim: model hot-expanded
# heapsim: fault hot-expanded-only-set-targets
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 635340061525167378
# heapsim: expect violation index-complete

setup { CREATE TABLE t (id integer, a integer, v integer); }
setup { INSERT INTO t (id, a, v) SELECT g, g, 0 FROM generate_series(1, 2) AS g; }
setup { CREATE INDEX t_3 ON t (a); }
setup { CREATE OR REPLACE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.a := old.v + 1; RETURN NEW; END $$; }
setup { CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION touch(); }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = v; }

session witness
setup { SET enable_seqscan = off; }
step witness { SELECT ctid, id FROM t WHERE a > 1; }

permutation a_update witness
