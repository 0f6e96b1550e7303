setup { CREATE TABLE t (a integer[], "B" text); INSERT INTO t VALUES (E'{1\x7D', E'it''s \\\x7D'); }
teardown { DROP TABLE t; }

session "setup"
setup { BEGIN; }
step a_step_with_a_rather_long_name { SELECT * FROM t; }
teardown { COMMIT; }

session other
step "step 2" { DELETE FROM t WHERE "B" = '{'; }

permutation a_step_with_a_rather_long_name "step 2"(*)
  a_step_with_a_rather_long_name("step 2", "step 2" notices 0)
