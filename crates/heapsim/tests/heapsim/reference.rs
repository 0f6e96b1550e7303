//! The model against recordings of PostgreSQL 18.6, at six block sizes.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};
use std::path::Path;

use heapsim::{BlockSize, Simulator};

use crate::support::{Folder, read, scenarios_in, stem};

const PAGE_HEADER: usize = 24;

/// The files of an archive, by their paths in it.
fn recording(case: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut archive = Vec::new();
    let file = std::fs::File::open(format!("{}.tar.xz", case.display())).unwrap();
    lzma_rs::xz_decompress(&mut BufReader::new(file), &mut archive).unwrap();
    let mut files = BTreeMap::new();
    for mut entry in tar::Archive::new(&archive[..]).entries().unwrap().map(Result::unwrap) {
        if entry.header().entry_type().is_file() {
            let path = entry.path().unwrap().to_str().unwrap().to_owned();
            entry.read_to_end(files.entry(path).or_default()).unwrap();
        }
    }
    files
}

/// Every part of a page that means something. That leaves out the LSN, the checksum, free space, a btree's
/// cycle id and what a deleted btree page still holds.
fn parts(page: &[u8], is_btree: bool) -> Vec<(String, &[u8])> {
    const DELETED: u8 = 0x04;
    const META: u8 = 0x08;
    let mut parts = Vec::new();
    if is_btree {
        let special = &page[page.len() - 16..page.len() - 2];
        parts.push(("special space".into(), special));
        if special[12] & META != 0 {
            parts.push(("metapage".into(), &page[PAGE_HEADER..PAGE_HEADER + 24]));
        }
        if special[12] & (META | DELETED) != 0 {
            return parts;
        }
    }
    parts.push(("header".into(), &page[10..PAGE_HEADER]));
    let lower = usize::from(u16::from_le_bytes([page[12], page[13]])).max(PAGE_HEADER);
    for (pointer, offset) in page[PAGE_HEADER..lower].chunks(4).zip(1..) {
        let word = u32::from_le_bytes(pointer.try_into().unwrap()) as usize;
        parts.push((format!("line pointer {offset}"), pointer));
        parts.push((format!("item {offset}"), page.get(word & 0x7fff..).map_or(&[], |it| &it[..word >> 17])));
    }
    parts
}

fn map_bits(file: &[u8], size: BlockSize) -> Vec<u8> {
    let mut bits: Vec<_> = file.chunks(size.bytes()).flat_map(|page| &page[PAGE_HEADER..]).copied().collect();
    bits.truncate(bits.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1));
    bits
}

fn assert_same_file(what: &str, kind: &str, real: &[u8], model: &[u8], size: BlockSize) {
    if kind == "vm" {
        return assert_eq!(map_bits(real, size), map_bits(model, size), "{what}");
    }
    assert_eq!(real.len(), model.len(), "{what}");
    for (block, (real, model)) in real.chunks(size.bytes()).zip(model.chunks(size.bytes())).enumerate() {
        for (real, model) in parts(real, kind == "index").iter().zip(&parts(model, kind == "index")) {
            assert_eq!(real, model, "{what} block {block}");
        }
    }
}

fn check(family: &str) {
    let mut cases = scenarios_in("crates/heapsim/tests/reference");
    cases.retain(|case| stem(case).starts_with(family));
    assert!(!cases.is_empty());
    for case in cases {
        let (scenario, files) = (read(&case), recording(&case));
        for size in BlockSize::ALL {
            let outcome = Simulator::new().block_size(size).run(&scenario).unwrap();
            outcome.assert_holds();
            let (what, prefix) = (format!("{} at {size}", scenario.name()), format!("{size}/"));
            let real = String::from_utf8_lossy(&files[&format!("{prefix}output")]);
            assert_eq!(real, outcome.output(), "{what}");

            let folder = Folder::new();
            outcome.dump(folder.path("dump")).unwrap();
            for (path, real) in &files {
                if let Some((kind, name)) = path.strip_prefix(&prefix).and_then(|it| it.split_once('/')) {
                    let model = std::fs::read(folder.path("dump").join(name)).unwrap_or_default();
                    assert_same_file(&format!("{what}, {name}"), kind, real, &model, size);
                }
            }
        }
    }
}

#[test]
fn single_mechanisms_match() {
    check("core-");
}

#[test]
fn small_random_scripts_match() {
    check("small-");
}

#[test]
fn scripts_with_many_pages_and_splits_match() {
    check("churn-");
}

#[test]
fn specs_on_three_connections_match() {
    check("multi-");
}

#[test]
fn savepoints_multixacts_upserts_toast_and_other_indexes_match() {
    check("wide-");
}
