-- pgbench_accounts with a trigger that makes every update change one of three indexes.
-- From a review of "Deleting older versions in unique indexes to avoid page splits" on pgsql-hackers.
CREATE TABLE pgbench_accounts (aid int NOT NULL, bid int, abalance int, filler char(84));
INSERT INTO pgbench_accounts SELECT g, 1, 0, '' FROM generate_series(1, 100000) g;
ALTER TABLE pgbench_accounts ADD COLUMN mtime timestamp DEFAULT now();
CREATE UNIQUE INDEX accounts_pkey ON pgbench_accounts (aid);
CREATE INDEX accounts_mtime ON pgbench_accounts (mtime, aid);
CREATE INDEX tenner ON pgbench_accounts ((aid - (aid % 10)));
CREATE FUNCTION fill_mtime() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN NEW.mtime := now(); RETURN NEW; END $$;
CREATE TRIGGER accounts_mtime BEFORE UPDATE ON pgbench_accounts
FOR EACH ROW EXECUTE FUNCTION fill_mtime();
VACUUM pgbench_accounts;

SELECT pg_relation_size('pgbench_accounts') / current_setting('block_size')::int AS heap,
  pg_relation_size('accounts_pkey') / current_setting('block_size')::int AS pkey,
  pg_relation_size('accounts_mtime') / current_setting('block_size')::int AS mtime,
  pg_relation_size('tenner') / current_setting('block_size')::int AS tenner;

-- The review drew one account a transaction. Here each takes one in 97, spread over the table.
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 0;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 38;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 76;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 17;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 55;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 93;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 34;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 72;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 13;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 51;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 89;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 30;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 68;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 9;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 47;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 85;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 26;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 64;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 5;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 43;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 81;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 22;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 60;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid % 97 = 1;
