//! Page layouts at six block sizes. snapshots/layouts has what they were when someone last read them.

use heapsim::{BlockSize, Simulator};

use crate::support::{run, snapshot};

/// `EIGHTH` stands for an eighth of the block size, so that pages fill alike at every size.
fn pages_after(name: &str, script: &str) {
    for size in BlockSize::ALL {
        let script = script.replace("EIGHTH", &(size.bytes() / 8).to_string());
        let layout = run(&Simulator::new().block_size(size), &script).layout();
        assert!(layout.lines().all(|line| line.chars().count() <= 72));
        snapshot("layouts", &format!("{name}-{size}"), &layout);
    }
}

#[test]
fn vacuum_redirects_the_root_of_a_hot_chain() {
    pages_after(
        "hot-chain",
        "CREATE TABLE t (id int PRIMARY KEY, v int);
         INSERT INTO t VALUES (1, 0), (2, 0);
         UPDATE t SET v = 1 WHERE id = 1;
         UPDATE t SET v = 2 WHERE id = 1;
         VACUUM t;
         UPDATE t SET v = 3 WHERE id = 1;",
    );
}

#[test]
fn a_reader_prunes_a_full_page_and_leaves_dead_pointers() {
    pages_after(
        "prune-on-access",
        "CREATE TABLE t (id int PRIMARY KEY, pad text STORAGE PLAIN);
         INSERT INTO t SELECT g, repeat('x', EIGHTH - 48) FROM generate_series(1, 8) g;
         UPDATE t SET id = id + 10 WHERE id + 0 <= 2;
         SELECT count(*) FROM t;",
    );
}

#[test]
fn a_split_adds_a_root_and_vacuum_deletes_an_emptied_leaf() {
    pages_after(
        "split-and-delete",
        "CREATE TABLE t (id int, k text STORAGE PLAIN);
         CREATE INDEX ON t (k);
         INSERT INTO t SELECT g, repeat('k', EIGHTH) || (10 + g) FROM generate_series(1, 13) g;
         DELETE FROM t WHERE id <= 6;
         VACUUM FREEZE t;",
    );
}

#[test]
fn a_lock_and_an_aborted_update_share_a_multixact() {
    pages_after(
        "multixact",
        "CREATE TABLE t (id int PRIMARY KEY, v int);
         INSERT INTO t VALUES (1, 0), (2, 0);
         BEGIN;
         SELECT * FROM t FOR KEY SHARE;
         SAVEPOINT s;
         UPDATE t SET v = 1 WHERE id = 1;
         ROLLBACK TO s;
         COMMIT;",
    );
}
