# A REPEATABLE READ transaction with a cursor keeps its xmin after an error that has no active snapshot.
setup { CREATE TABLE t (id int); INSERT INTO t VALUES (1); }
teardown { DROP TABLE t; }

session a
step open { BEGIN ISOLATION LEVEL REPEATABLE READ; DECLARE c NO SCROLL CURSOR FOR SELECT id FROM t; }
step back { FETCH PRIOR c; }
step divide { SELECT 1 / (id - 1) FROM t; }
step finish { ROLLBACK; }

session b
step write { UPDATE t SET id = 2; }
step vacuum { VACUUM t; }
step look { SELECT lp, lp_flags FROM heap_page_items(get_raw_page('t', 0)); }

permutation open back write vacuum look finish vacuum look
permutation open divide write vacuum look finish
