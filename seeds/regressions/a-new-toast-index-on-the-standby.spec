# heapsim: format 2
# heapsim: model pg18
# heapsim: repair standby-uses-newer-index
# heapsim: block-size 8k
# heapsim: expect holds

setup { CREATE TABLE t (id integer, body text STORAGE EXTERNAL); }
setup { INSERT INTO t VALUES (1, repeat('x', 3000)); }

session writer
step delete { DELETE FROM t; }
step reindex { REINDEX TABLE t; }

session reader
setup { CALL heapsim.use_standby(); }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1; }
step read { SELECT md5(body) FROM t; }
teardown { ROLLBACK; }

session startup
setup { CALL heapsim.replay(); }
step replay { CALL heapsim.flush_wal(); CALL heapsim.replay(); }

permutation snapshot delete reindex replay read
