//! A design of your own, and its counterexample: `cargo run --release --example leaving_is_free`.
//!
//! The idea: a row that leaves a partial index needs no new entry there, so that index need not block HOT.

use heapsim::model::{Change, ColumnSet, Model, Named, SqlResult};
use heapsim::{Error, Finding, Simulator};

#[derive(Debug)]
struct LeavingIsFree;

impl Model for LeavingIsFree {
    fn name(&self) -> &'static str {
        "leaving-is-free"
    }

    fn description(&self) -> &'static str {
        "a partial index does not block HOT if the new version is outside its predicate"
    }

    fn marks(&self) -> Named {
        &[("excused", "a changed index did not want the new version")]
    }

    fn relevant_changes(&self, change: &mut Change<'_>) -> SqlResult<ColumnSet> {
        let (table, modified) = (change.table, change.modified);
        let mut relevant = ColumnSet::EMPTY;
        for index in table.indexes.iter().filter(|index| index.inputs.intersects(modified)) {
            let [_old, new] = change.rows(index.inputs)?;
            if index.values_for(&new)?.is_some() {
                relevant |= index.inputs & modified;
            } else {
                change.probe.mark("excused");
            }
        }
        Ok(relevant)
    }
}

fn search() -> Result<Option<Finding>, Error> {
    Ok(Simulator::new().model(LeavingIsFree).fuzz().runs(20_000).run()?.finding().cloned())
}

fn main() -> Result<(), Error> {
    match search()? {
        Some(finding) => println!("{finding}"),
        None => println!("every invariant held"),
    }
    Ok(())
}

#[test]
fn the_old_entry_still_leads_to_the_row() -> Result<(), Error> {
    let finding = search()?.expect("the design is not safe");
    assert_eq!(finding.violation().invariant(), "index-sound");
    Ok(())
}
