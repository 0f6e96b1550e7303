# The cycle runs through a waiter's place in a queue, so letting it overtake ends it and nobody fails.
setup { CREATE TABLE p (id int); CREATE TABLE q (id int); }
teardown { DROP TABLE p, q; }

session reader
setup { BEGIN; SET deadlock_timeout = '20s'; }
step r_p { LOCK p IN ACCESS SHARE MODE; }
step r_q { LOCK q IN SHARE MODE; }
step r_end { COMMIT; }

session dropper
setup { BEGIN; SET deadlock_timeout = '20s'; }
step d_p { LOCK p; }
step d_end { COMMIT; }

session writer
setup { BEGIN; SET deadlock_timeout = '50ms'; }
step w_q { LOCK q IN ROW EXCLUSIVE MODE; }
step w_p { SELECT count(*) FROM p; }
step w_end { COMMIT; }

permutation r_p w_q d_p r_q w_p(*) w_end r_end d_end
