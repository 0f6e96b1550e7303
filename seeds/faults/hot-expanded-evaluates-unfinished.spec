# heapsim: format 1
# heapsim: model hot-expanded
# heapsim: fault hot-expanded-evaluates-unfinished
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 3962023812499842532
# heapsim: expect violation progress

setup { CREATE TABLE t (id integer, v smallint); }
teardown { DROP TABLE t; }

session a
step a_insert { INSERT INTO t (id, v) VALUES ('34', '0'); }
step a_create { CREATE INDEX CONCURRENTLY t_6 ON t ((100 / v)); }
step a_update { UPDATE t SET v = 1; }

permutation a_insert a_create a_update
