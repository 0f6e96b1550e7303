#!/bin/sh
# Replaces the answers in queries.txt and stored.txt with those of a real PostgreSQL 18. To add a case,
# add its query on one line and run this. psql must reach, as a superuser, a UTF-8 database in the C
# locale. Everything happens in a transaction that is rolled back.
set -eu
cd "$(dirname "$0")"

for file in queries.txt stored.txt; do
    {
        cat <<'SQL'
\set ON_ERROR_ROLLBACK on
BEGIN;
CREATE SCHEMA recording;
CREATE EXTENSION IF NOT EXISTS pageinspect;
SET search_path = recording, public;
SET timezone = 'UTC';
\i table.sql
-- The bytes of a value in a heap tuple, without any varlena header.
CREATE FUNCTION stored(value anyelement) RETURNS bytea LANGUAGE plpgsql AS $$
DECLARE
    is_varlena bool := (SELECT typlen < 0 FROM pg_type WHERE oid = pg_typeof(value));
    bytes bytea;
BEGIN
    EXECUTE format('CREATE TABLE one (v %s)', format_type(pg_typeof(value), -1));
    EXECUTE 'INSERT INTO one VALUES ($1)' USING value;
    SELECT t_data INTO bytes FROM heap_page_items(get_raw_page('one', 0));
    DROP TABLE one;
    RETURN substr(bytes, CASE WHEN NOT is_varlena THEN 1 WHEN get_byte(bytes, 0) & 1 = 1 THEN 2 ELSE 5 END);
END $$;
\set ECHO all
SQL
        grep -E '^(SELECT|EXPLAIN|--)' "$file"
    } | psql -XAq -P footer=off -P null=NULL 2>&1 |
        grep -vE '^(LINE 1: | *\^$|QUERY PLAN$|Seq Scan on t$|stored$|NOTICE: )' >"$file.new"
    mv "$file.new" "$file"
done
