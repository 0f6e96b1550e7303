//! The readers of scripts, specs and headers. They must not panic, and a spec that they accept must
//! print as one that they accept. An input that ends this program is a file for `heapsim replay` as it is.
#![no_main]

use heapsim::Scenario;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(scenario) = Scenario::from_reader("input", bytes) else { return };
    if let Ok(spec) = heapsim_sql::read_spec(scenario.text()) {
        let printed = spec.to_string();
        assert!(heapsim_sql::read_spec(&printed).is_ok(), "{printed}");
    }
});
