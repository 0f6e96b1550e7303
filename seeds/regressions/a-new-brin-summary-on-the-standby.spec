# heapsim: format 2
# heapsim: model pg18
# heapsim: repair standby-uses-newer-index
# heapsim: block-size 8k
# heapsim: expect holds

setup { CREATE TABLE t (k integer); }
setup { CREATE INDEX t_k ON t USING brin (k) WITH (pages_per_range = 1); }
setup { INSERT INTO t SELECT 1 FROM generate_series(1, 226); }
setup { INSERT INTO t VALUES (50), (60); }

session writer
step delete { DELETE FROM t WHERE k = 50; }
step summarize { SELECT brin_summarize_new_values('t_k'); }

session startup
setup { CALL heapsim.replay(); }
step replay { CALL heapsim.flush_wal(); CALL heapsim.replay(); }

session reader
setup { CALL heapsim.use_standby(); SET enable_seqscan = off; }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1; }
step read { SELECT k FROM t WHERE k = 50; }
teardown { ROLLBACK; }

permutation snapshot delete summarize replay read
