# A foreign key's check and an advisory lock each make another session wait.
setup { CREATE TABLE p (id int PRIMARY KEY, v int); CREATE TABLE c (p int REFERENCES p); INSERT INTO p VALUES (1, 0); }
teardown { DROP TABLE c, p; }

session a
setup { BEGIN; }
step refer { INSERT INTO c VALUES (1); }
step take { SELECT pg_advisory_xact_lock(7); }
step finish { COMMIT; }

session b
step touch { UPDATE p SET v = 1; }
step remove { DELETE FROM p; }
step try { SELECT pg_try_advisory_xact_lock_shared(7); }
step queue { SELECT pg_advisory_xact_lock_shared(7); }

permutation refer touch remove finish
permutation take try queue finish
