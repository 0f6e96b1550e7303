# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer) WITH (user_catalog_table = on); }
setup { INSERT INTO t (id) SELECT g FROM generate_series(1, 1) AS g; }
setup { VACUUM t; }
teardown { DROP TABLE t; }

session a
setup { CALL heapsim.create_slot(); }
step a_call { CALL heapsim.flush_wal(); CALL heapsim.replay(); }

permutation a_call
