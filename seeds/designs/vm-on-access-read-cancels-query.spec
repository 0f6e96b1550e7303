# heapsim: format 1
# heapsim: model vm-on-access
# heapsim: expect holds
# A plain read on the primary marks a freshly filled page, and replay of that ends an older snapshot.
# With feedback, in the second permutation, the read leaves the page alone.

setup { CREATE TABLE t (i int); }
teardown { DROP TABLE t; }

session primary
step load { INSERT INTO t SELECT g FROM generate_series(1, 226) g; }
step read { SELECT count(*) FROM t; }

session standby
setup { CALL heapsim.use_standby(); }
step start { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step go_on { SELECT count(*) FROM t; }
teardown { ROLLBACK; CALL heapsim.feedback(false); }

session startup
step feedback { CALL heapsim.feedback(true); }
step replay { CALL heapsim.flush_wal(); CALL heapsim.replay(); }

permutation start load read replay go_on
permutation feedback start load read replay go_on
