//! `heapsim pages`, on scenarios and on files.

use heapsim::{BlockSize, Pages, Simulator};
use proptest::prelude::*;

use crate::support::{Folder, finish, in_repository, run, snapshot};

const HOT: &str = include_str!("../../../../docs/examples/hot.sql");

const BUSY: &str = "CREATE TABLE t (id int PRIMARY KEY, a int, body text);
                    CREATE INDEX t_a ON t (a);
                    INSERT INTO t SELECT g, g % 3, repeat('日本', g % 40) FROM generate_series(1, 120) g;
                    DELETE FROM t WHERE id BETWEEN 20 AND 90;
                    VACUUM t;
                    UPDATE t SET body = '' WHERE id % 5 = 0;";

fn with_dump(script: &str, size: BlockSize) -> Folder {
    let folder = Folder::new().with("x.sql", script);
    run(&Simulator::new().block_size(size), script).dump(folder.path("")).unwrap();
    folder
}

#[track_caller]
fn assert_fits_a_mail(text: &str) {
    for line in text.lines() {
        assert!(
            unicode_width::UnicodeWidthStr::width(line) <= 72 && !line.contains(char::is_control),
            "{line:?}"
        );
    }
}

#[test]
fn a_scenario_is_drawn_and_diffed() {
    let folder = Folder::new().with("hot.sql", HOT);
    for (name, options, status) in [
        ("pages", "", 0),
        ("pages-two-sizes", "--block-size 1k --block-size 8k --relation t", 1),
        ("pages-two-models", "--model pg18 --model phot", 1),
    ] {
        snapshot("commands", name, &folder.heapsim(&format!("pages hot.sql {options}")).exits(status).out);
    }
    assert_eq!(folder.heapsim("pages hot.sql hot.sql").exits(0).out, "The pages are drawn the same.\n");
}

#[test]
fn every_drawing_fits_a_mail() {
    let long = format!("{BUSY} CREATE TABLE \"{}\n\x07\" (v text); ", "größe".repeat(8));
    let folder = with_dump(&long, BlockSize::Kb32);
    for args in ["x.sql", "x.sql --block-size 1k --block-size 32k", "t", "t_a", "t_vm", "t t_pkey"] {
        let ran = folder.heapsim(&format!("pages {args}"));
        assert!(ran.status < 2 && ran.out.contains("block 0"), "{args}: {ran:?}");
        assert_fits_a_mail(&ran.out);
    }
}

#[test]
fn a_file_is_drawn_as_the_run_that_left_it() {
    for size in BlockSize::ALL {
        let folder = with_dump(BUSY, size);
        let of_run = folder.heapsim(&format!("pages x.sql --relation t --block-size {size}")).exits(0).out;
        let of_file =
            Pages::new().columns("id int, a int, body text").unwrap().of_file(folder.path("t")).unwrap();
        assert_eq!(of_file.to_string(), of_run.replace("t block", "block"));
        for name in ["t_pkey", "t_a", "t_vm"] {
            folder.heapsim(&format!("pages {name}")).exits(0);
        }
    }
}

#[test]
fn two_files_are_diffed() {
    let (before, after) =
        (with_dump(HOT, BlockSize::Kb8), with_dump(&format!("{HOT} VACUUM t;"), BlockSize::Kb8));
    let copy = |name| std::fs::read(after.path(name)).unwrap();
    let folder = before.with("after", copy("t")).with("after_vm", copy("t_vm"));
    snapshot(
        "commands",
        "pages-two-files",
        &finish(folder.command("pages t after --columns").arg("id int, a int, v int")).exits(1).out,
    );
}

/// The file is table `t` of `hot.sql`, from a PostgreSQL 18.6 with checksums.
#[test]
fn a_real_servers_checksum_is_verified() {
    let mut bytes = std::fs::read(in_repository("crates/heapsim/tests/files/checksummed")).unwrap();
    assert_ne!(bytes[8..10], [0, 0]);
    assert!(Folder::new().with("t", &bytes).heapsim("pages t").exits(0).out.contains("redirect to 4"));
    bytes[4000] ^= 1;
    assert!(
        Folder::new().with("t", &bytes).heapsim("pages t").exits(1).out.contains("DAMAGE: its checksum is")
    );
}

#[test]
fn damage_is_described() {
    let folder = with_dump(BUSY, BlockSize::Kb1);
    type Damage = fn(&mut Vec<u8>);
    let damages: [(&str, Damage, &str); 7] = [
        ("t", |it| it.truncate(1500), "the file ends after 476 of this block's 1024 bytes"),
        ("t", |it| it[1024 + 13] = 0x7f, "they must ascend from 24 to 1024"),
        ("t", |it| it[1024 + 18] = 9, "its header has size 1024 and version 9"),
        ("t", |it| it[1024..1024 + 24].fill(0), "its header says that it was never used"),
        ("t", |it| it[24..28].copy_from_slice(&[99, 0, 1, 0]), "line pointer 1 redirects to 99"),
        ("t", |it| it.copy_within(28..32, 32), "overlap"),
        ("t_pkey", |it| it.copy_within(0..1024, 1024), "block 0, and no other, must be the metapage"),
    ];
    for (name, damage, description) in damages {
        let mut bytes = std::fs::read(folder.path(name)).unwrap();
        damage(&mut bytes);
        let ran = Folder::new().with("16384", bytes).heapsim("pages 16384").exits(1);
        assert!(ran.out.replace("\n    ", " ").contains(description), "{description}: {}", ran.out);
        assert_eq!(ran.err, "heapsim: found 1 damaged page\n");
    }
    let noise = Folder::new().with("photo", [0, 0, 7, 9].repeat(4096)).heapsim("pages photo").exits(2);
    assert!(noise.err.contains("this is no relation file"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_file_with_any_bytes_changed_is_drawn(changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..400)) {
        let folder = with_dump(BUSY, BlockSize::Kb1);
        for name in ["t", "t_a", "t_pkey", "t_vm"] {
            let mut bytes = std::fs::read(folder.path(name)).unwrap();
            changes.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
            std::fs::write(folder.path(name), &bytes).unwrap();
            let plain = Pages::new().block_size(BlockSize::Kb1);
            for pages in [plain.clone().columns("id int, j jsonb, n numeric, a int[]").unwrap(), plain] {
                let layout = pages.of_file(folder.path(name)).unwrap();
                prop_assert_eq!(layout.pages(), bytes.len() / 1024);
                assert_fits_a_mail(&layout.to_string());
            }
        }
    }
}
