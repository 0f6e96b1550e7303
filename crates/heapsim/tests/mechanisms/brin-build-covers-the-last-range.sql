-- A build summarizes the range that the table ends in, so only later ranges are left to summarize.
CREATE TABLE t (a int) WITH (fillfactor = 10);
INSERT INTO t SELECT generate_series(1, 50);
CREATE INDEX t_a ON t USING brin (a) WITH (pages_per_range = 2);
SELECT brin_summarize_new_values('t_a');
INSERT INTO t SELECT generate_series(51, 100);
SELECT brin_summarize_new_values('t_a');
