//! `heapsim list`

use serde_json::json;

use crate::console::{Ending, Verdict, print};
use crate::explore::scope_name;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Models,
    Faults,
    Invariants,
    Marks,
    Scopes,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to list
    kind: Kind,
    /// Prints one JSON object instead of text
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args) -> Ending {
    let scopes = heapsim::scopes();
    let (key, items) = match args.kind {
        Kind::Models => ("models", heapsim::models()),
        Kind::Faults => ("faults", heapsim::faults()),
        Kind::Invariants => ("invariants", heapsim::invariants()),
        Kind::Marks => ("marks", heapsim::marks()),
        Kind::Scopes => (
            "scopes",
            scopes
                .iter()
                .map(|it| {
                    (
                        scope_name(it),
                        it.text().lines().next().unwrap_or_default().trim_matches(['#', ' ', '.']),
                    )
                })
                .collect(),
        ),
    };
    if args.json {
        let items: Vec<_> =
            items.iter().map(|(name, text)| json!({ "name": name, "description": text })).collect();
        crate::json::print(&json!({ key: items }))?;
    } else {
        let width = items.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        items.iter().try_for_each(|(name, text)| print(format_args!("{name:width$}  {text}\n")))?;
    }
    Ok(Verdict::Holds)
}
