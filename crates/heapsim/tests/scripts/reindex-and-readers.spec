# A REINDEX that waits for a writer lets readers pass. Once it has its index, they wait in the planner.
setup { CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0); }
teardown { DROP TABLE t; }

session writer
step write { BEGIN; UPDATE t SET v = v + 1; }
step written { COMMIT; }

session rebuilder
step rebuild { BEGIN; REINDEX INDEX t_pkey; }
step rebuilt { COMMIT; }

session reader
step read { SELECT v FROM t; }

permutation write rebuild read written read rebuilt
