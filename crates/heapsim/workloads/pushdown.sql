-- One UPDATE of 10,000 remote rows, by a pushed-down statement or by cursor and ctid.
-- From a review of the postgres_fdw update pushdown patch on pgsql-hackers.
CREATE TABLE pgbench_accounts (aid int PRIMARY KEY, bid int, abalance int, filler char(84));
INSERT INTO pgbench_accounts SELECT g, 1, 0, '' FROM generate_series(1, 200000) g;
UPDATE pgbench_accounts SET bid = bid + 1, abalance = abalance + 1, filler = 'update test'
WHERE aid <= 10000;
