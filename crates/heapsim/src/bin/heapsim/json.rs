//! The JSON forms that several commands share. A field, once printed, keeps its name and meaning.

use heapsim::Violation;
use serde_json::{Value, json};

use crate::console::{self, Failure};

pub(crate) fn violation(violation: &Violation) -> Value {
    json!({
        "invariant": violation.invariant(),
        "message": violation.message(),
        "row": violation.row(),
        "block_size": violation.block_size().to_string(),
        "step": violation.step(),
        "sql": violation.sql(),
        "report": violation.to_string(),
    })
}

pub(crate) fn print(value: &Value) -> Result<(), Failure> {
    console::print(format_args!("{value}\n"))
}
