//! The generator and the scheduler, with libFuzzer's bytes for their choices.
//!
//! `HEAPSIM_MODEL` and `HEAPSIM_FAULT` choose what runs. `heapsim fuzz --input` turns an input that ends this
//! program into a kept case.
#![no_main]

use std::sync::LazyLock;

use heapsim::{Fuzz, Simulator};

static FUZZ: LazyLock<Fuzz> = LazyLock::new(|| {
    let model =
        std::env::var("HEAPSIM_MODEL").iter().try_fold(Simulator::new(), |it, name| it.model_named(name));
    let simulator =
        model.and_then(|it| std::env::var("HEAPSIM_FAULT").iter().try_fold(it, |it, name| it.fault(name)));
    simulator.expect("the environment names a model and a fault that exist").fuzz()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(finding) = FUZZ.run_bytes(bytes).expect("the settings go together") {
        panic!("\n{finding}");
    }
});
