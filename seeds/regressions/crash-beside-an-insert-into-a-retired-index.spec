# heapsim: format 2
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: seed 6047048562535910338
# heapsim: expect holds
# heapsim: run a_reindex until end-transaction 4
# heapsim: run b_insert until finish-speculation
# heapsim: run a_reindex
# heapsim: run c_checkpoint
# heapsim: run c_call

setup { CREATE TABLE t (id integer, a integer); }
setup { CREATE INDEX t_3 ON t (a); }
teardown { DROP TABLE t; }

session a
step a_reindex { REINDEX INDEX CONCURRENTLY t_3; }

session b
step b_insert { INSERT INTO t (id, a) VALUES (1, 1) ON CONFLICT DO NOTHING; }

session c
setup { CHECKPOINT; }
step c_checkpoint { CHECKPOINT; }
step c_call { CALL heapsim.crash(); }

permutation a_reindex b_insert c_checkpoint c_call
