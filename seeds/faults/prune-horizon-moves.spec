# heapsim: format 1
# heapsim: model pg18
# heapsim: fault prune-horizon-moves
# heapsim: block-size 2k
# heapsim: next-xid 1000
# heapsim: seed 17418742259747381417
# heapsim: expect violation chain
# heapsim: run b_update
# heapsim: run a_update until place-version
# heapsim: run c_vacuum
# heapsim: run a_update

setup { CREATE TABLE t (id integer, v integer); }
setup { INSERT INTO t (id, v) SELECT g, 0 FROM generate_series(1, 21) AS g; }
teardown { DROP TABLE t; }

session a
step a_update { UPDATE t SET v = v; }

session b
step b_update { UPDATE t SET v = v; }

session c
step c_vacuum { VACUUM (FREEZE) t; }

permutation b_update a_update c_vacuum
