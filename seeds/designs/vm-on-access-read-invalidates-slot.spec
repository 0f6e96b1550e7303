# heapsim: format 1
# heapsim: model vm-on-access
# heapsim: expect holds
# A plain read of a catalog table marks a freshly filled page, and replay of that invalidates a logical slot.
# With feedback, in the second permutation, the read leaves the page alone.

setup { CREATE TABLE t (i int) WITH (user_catalog_table = on); }
teardown { DROP TABLE t; }

session primary
step load { INSERT INTO t SELECT g FROM generate_series(1, 226) g; }
step read { SELECT count(*) FROM t; }

session standby
setup { CALL heapsim.use_standby(); }
step start { CALL heapsim.create_slot(); }
step go_on { CALL heapsim.read_slot(); }
teardown { ROLLBACK; CALL heapsim.feedback(false); }

session startup
step feedback { CALL heapsim.feedback(true); }
step replay { CALL heapsim.flush_wal(); CALL heapsim.replay(); }

permutation start load read replay go_on
permutation feedback start load read replay go_on
