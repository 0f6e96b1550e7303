CREATE TABLE t (b bool, s smallint, i int, l bigint, x text, v varchar(5), c char(4), n numeric,
    ts timestamp, tz timestamptz, a int[], j jsonb, y bytea, o oid, p tid);
INSERT INTO t VALUES
    (true, 3, 7, 10000000000, 'abc', 'ab ', 'ab', 3.0, '2020-02-29 12:30:45.5', '2020-03-01 01:00+02',
        '{1,2,3}', '{"name": "a", "n": 1.50, "l": [1, "x", null]}', '\x00ff', 5, '(1,2)'),
    (false, -32768, -2, -1, 'héllo', 'ab', 'abc', -12345.678, '1999-12-31', '1970-01-01',
        '{2,NULL}', '[1, [2, 3], {"a": true}]', '', 4294967295, '(70000,1)'),
    (true, 3, 2, 2, '12', '1', '1', 3, '2020-02-29', '2020-02-29', '{}', '2', 'ab', 0, '(0,0)'),
    (NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
