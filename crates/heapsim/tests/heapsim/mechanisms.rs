//! Scenarios for single rules of PostgreSQL that show in the bytes. The live tests hold the same files to a
//! real server, so a snapshot here is what the server does.

use heapsim::Simulator;

use crate::support::{read, scenarios_in, snapshot, stem};

pub(crate) const FOLDER: &str = "crates/heapsim/tests/mechanisms";

#[test]
fn each_prints_what_it_did_on_the_server() {
    for path in scenarios_in(FOLDER) {
        let outcome = Simulator::new().run(&read(&path)).unwrap();
        outcome.assert_holds();
        snapshot("mechanisms", stem(&path), &outcome.transcript().map(|(_, text)| text).collect::<String>());
    }
}
