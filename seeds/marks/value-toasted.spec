# heapsim: format 1
# heapsim: model pg18
# heapsim: block-size 8k
# heapsim: next-xid 1000
# heapsim: expect holds

setup { CREATE TABLE t (id integer, pad text STORAGE PLAIN, doc jsonb); }
setup { INSERT INTO t (id, pad, doc) SELECT g, repeat('x', 2013), jsonb_build_object('name', g::text, 'n', g) FROM generate_series(1, 1) AS g; }
teardown { DROP TABLE t; }

session a
step a_select { SELECT ctid FROM t; }

permutation a_select
