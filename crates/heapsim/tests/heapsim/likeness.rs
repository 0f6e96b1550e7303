//! Scripts and specs with what PostgreSQL 18.6 printed for them: its standard output in `CASE.out`, and its `ERROR`
//! lines, if there were any, in `CASE.err`.

use std::path::Path;

use crate::support::{Folder, scenarios_in};

/// Single rules that show in what a query prints, and the features that people's scripts use.
const FOLDERS: [&str; 2] = ["crates/heapsim/tests/likeness", "crates/heapsim/tests/scripts"];

/// psql's `ERROR` lines for the script `name`, each with only its line number before it.
fn error_lines(name: &str, messages: &str) -> String {
    let prefix = format!("psql:{name}:");
    let lines = messages.lines().filter_map(|line| line.strip_prefix(&prefix));
    let is_error = |line: &&str| line.split_once(": ").is_some_and(|(_, rest)| rest.starts_with("ERROR: "));
    lines.filter(is_error).flat_map(|line| [line, "\n"]).collect()
}

fn first_difference(recorded: &str, printed: &str) -> Option<String> {
    let (mut recorded, mut printed) = (recorded.lines(), printed.lines());
    let pairs = (1..).map(|number| (number, recorded.next(), printed.next()));
    let (number, recorded, printed) =
        pairs.take_while(|(_, a, b)| a.is_some() || b.is_some()).find(|(_, a, b)| a != b)?;
    Some(format!("line {number} is {recorded:?} on the server and {printed:?} here"))
}

/// How the program's run of a case differs from the server's, if it does.
fn difference(path: &Path) -> Option<String> {
    let (name, text) = (path.file_name().unwrap().to_str().unwrap(), std::fs::read_to_string(path).unwrap());
    let recorded = |extension| std::fs::read_to_string(path.with_added_extension(extension));
    let ran = Folder::new().with(name, &text).heapsim(&format!("run {name}"));
    let status = i32::from(text.contains("expect: a known bug"));
    let problem = (ran.status != status)
        .then(|| format!("exit status {}: {}", ran.status, ran.err))
        .or_else(|| first_difference(&recorded("out").expect("every case has its output"), &ran.out))
        .or_else(|| first_difference(&recorded("err").unwrap_or_default(), &error_lines(name, &ran.err)))?;
    Some(format!("{name}: {problem}"))
}

#[test]
fn each_case_prints_what_the_server_printed() {
    let differences: Vec<_> =
        FOLDERS.into_iter().flat_map(scenarios_in).filter_map(|path| difference(&path)).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
