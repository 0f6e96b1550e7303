# heapsim: format 1
# heapsim: model pg18
# heapsim: fault freeze-the-dead
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 6023193148244718485
# heapsim: expect violation page

setup { CREATE TABLE t (id integer, v integer); }
setup { INSERT INTO t (id, v) SELECT g, 0 FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_begin { BEGIN; }
step a_select { SELECT id FROM t FOR KEY SHARE SKIP LOCKED; }
teardown { ROLLBACK; }

session b
step b_begin { BEGIN; }
step b_update { UPDATE t SET v = v; }
step b_commit { COMMIT; }

session c
step c_vacuum { VACUUM (FREEZE) t; }

session witness
step witness { SELECT id FROM t; }

permutation b_begin b_update a_begin a_select b_commit c_vacuum witness
