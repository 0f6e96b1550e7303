# heapsim: format 1
# heapsim: model phot-2021
# heapsim: expect violation index-sound
# The entry for a = 1 is redirected to the version with a = 2, with nothing left to compare.

setup { CREATE TABLE t (a int, b int); CREATE INDEX t_a ON t (a); CREATE INDEX t_b ON t (b); }
setup { INSERT INTO t VALUES (0, 0); }
teardown { DROP TABLE t; }

session s
step one { UPDATE t SET a = 1; }
step two { UPDATE t SET a = 2; }
step vacuum { VACUUM t; }

permutation one two vacuum
