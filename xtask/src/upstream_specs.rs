//! Counts how many of PostgreSQL's own isolation specs run in heapsim and print their expected file.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use heapsim::{Scenario, Simulator};

use crate::record::first_different_line;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// PostgreSQL's source tree, which is not written to
    #[arg(long, value_name = "DIR")]
    source: PathBuf,
}

#[derive(Debug, PartialEq)]
enum Fate {
    Matches,
    /// heapsim named a feature that it does not model.
    Refused(String),
    Differs(String),
}

/// The outputs that a spec may have: `NAME.out`, and any variants from `NAME_0.out` to `NAME_9.out`.
fn expected_outputs(folder: &Path, name: &str) -> Result<Vec<Vec<u8>>> {
    let variants = (0..=9).map(|number| folder.join(format!("{name}_{number}.out"))).filter(|it| it.exists());
    let paths = [folder.join(format!("{name}.out"))].into_iter().chain(variants);
    paths.map(|path| fs::read(&path).with_context(|| format!("cannot read {}", path.display()))).collect()
}

fn judge(spec: &Path, expected: &[Vec<u8>]) -> Fate {
    let outcome = match Scenario::read(spec).and_then(|it| Simulator::new().run(&it)) {
        Ok(outcome) => outcome,
        // The figure counts a refusal only if its message names the feature.
        Err(error) => match error.message().strip_prefix("not supported: ") {
            Some(feature) => return Fate::Refused(feature.into()),
            None => return Fate::Differs(error.to_string()),
        },
    };
    if let Some(violation) = outcome.violation() {
        return Fate::Differs(format!("violation of {}: {}", violation.invariant(), violation.message()));
    }
    // An expected file holds both of isolationtester's streams.
    let printed: String = outcome.transcript().map(|(_, text)| text).collect();
    let lines: Option<Vec<_>> =
        expected.iter().map(|it| first_different_line(it, printed.as_bytes())).collect();
    match lines {
        Some(lines) => Fate::Differs(format!("in line {}", lines[0])),
        None => Fate::Matches,
    }
}

/// The name and fate of each spec, in the order of their names.
fn judge_all(source: &Path) -> Result<Vec<(String, Fate)>> {
    let [specs, expected] = ["specs", "expected"].map(|it| source.join("src/test/isolation").join(it));
    let entries = fs::read_dir(&specs).with_context(|| {
        format!("{} is not a PostgreSQL source tree: cannot read {}", source.display(), specs.display())
    })?;
    let mut fates = Vec::new();
    for entry in entries {
        let entry = entry?;
        if let Some(name) = entry.file_name().to_string_lossy().strip_suffix(".spec") {
            fates.push((name.to_owned(), judge(&entry.path(), &expected_outputs(&expected, name)?)));
        }
    }
    ensure!(!fates.is_empty(), "there is no spec in {}", specs.display());
    fates.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(fates)
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let fates = judge_all(&args.source)?;
    let (mut matching, mut refused, mut differing) = (0, 0, 0);
    for (name, fate) in &fates {
        let (count, verdict) = match fate {
            Fate::Matches => (&mut matching, "prints the expected file".into()),
            Fate::Refused(feature) => (&mut refused, format!("refused: {feature}")),
            Fate::Differs(how) => (&mut differing, format!("DIFFERS: {how}")),
        };
        *count += 1;
        println!("{name}: {verdict}");
    }
    println!(
        "Of {} specs, {matching} print the expected file, {refused} are refused by a named feature, and {differing} differ.",
        fates.len()
    );
    ensure!(differing == 0, "heapsim differs from PostgreSQL");
    Ok(())
}

#[test]
fn a_spec_matches_any_of_its_outputs_or_is_refused_or_differs() {
    const SPEC: &str = "session s\nstep a { BEGIN; }\n";
    const OUTPUT: &str = "Parsed test spec with 1 sessions\n\nstarting permutation: a\nstep a: BEGIN;\n";
    let source = tempfile::tempdir().unwrap();
    assert!(judge_all(source.path()).unwrap_err().to_string().contains("is not a PostgreSQL source tree"));
    for (name, text) in [
        ("specs/differs.spec", SPEC),
        ("expected/differs.out", &OUTPUT.replace("BEGIN", "END")),
        ("specs/refused.spec", &SPEC.replace("BEGIN", "LISTEN it")),
        ("expected/refused.out", ""),
        ("specs/variant.spec", SPEC),
        ("expected/variant.out", ""),
        ("expected/variant_1.out", OUTPUT),
    ] {
        let path = source.path().join("src/test/isolation").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let fates: Vec<_> = judge_all(source.path()).unwrap().into_iter().map(|it| it.1).collect();
    assert_eq!(fates, [Fate::Differs("in line 4".into()), Fate::Refused("LISTEN".into()), Fate::Matches]);
}
