//! Paths, snapshots, and running the program.

use std::path::{Path, PathBuf};
use std::process::Command;

use heapsim::{Outcome, Scenario, Simulator};

/// A path from the top of the repository.
pub(crate) fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// The scripts and specs under a folder of the repository, in order. There is at least one.
pub(crate) fn scenarios_in(folder: &str) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(in_repository(folder)).sort_by_file_name();
    let paths = entries.into_iter().map(|entry| entry.unwrap().into_path());
    let found: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|it| it == "sql" || it == "spec")).collect();
    assert!(!found.is_empty(), "{folder} has no scenario");
    found
}

pub(crate) fn stem(path: &Path) -> &str {
    path.file_stem().unwrap().to_str().unwrap()
}

/// Reads a scenario under its bare file name, so that no message depends on where the repository is.
pub(crate) fn read(path: &Path) -> Scenario {
    let name = path.file_name().unwrap().to_str().unwrap();
    Scenario::parse(name, &std::fs::read_to_string(path).unwrap()).unwrap()
}

/// Runs a script or a spec, which must break no invariant.
#[track_caller]
pub(crate) fn run(simulator: &Simulator, text: &str) -> Outcome {
    let outcome = simulator.run(&Scenario::parse("test", text).unwrap()).unwrap();
    outcome.assert_holds();
    outcome
}

pub(crate) fn design(name: &str) -> Simulator {
    Simulator::new().model_named(name).unwrap()
}

/// One of a run's measures. One that is not listed is 0.
pub(crate) fn measure(outcome: &Outcome, name: &str, subject: Option<&str>) -> u64 {
    outcome
        .measures()
        .iter()
        .find(|it| it.name == name && it.subject.as_deref() == subject)
        .map_or(0, |it| it.value)
}

/// Compares `text` with `snapshots/FOLDER/NAME.snap`.
pub(crate) fn snapshot(folder: &str, name: &str, text: &str) {
    let path = in_repository("snapshots").join(folder);
    insta::with_settings!({ snapshot_path => path, prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text);
    });
}

/// How a run of the program ended.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}\n{}", self.out, self.err);
        self
    }

    pub(crate) fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

/// An empty folder to run the program in.
pub(crate) struct Folder(tempfile::TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn with(self, name: &str, text: impl AsRef<[u8]>) -> Self {
        std::fs::write(self.path(name), text).unwrap();
        self
    }

    /// The names in a folder of this one, in order.
    pub(crate) fn list(&self, folder: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> = entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The program with these arguments, which are split at spaces.
    pub(crate) fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_heapsim"));
        command.args(args.split_whitespace()).current_dir(&self.0).env_remove("RUST_LOG");
        command
    }

    pub(crate) fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]).current_dir(&self.0).env_remove("RUST_LOG");
        command
    }

    pub(crate) fn heapsim(&self, args: &str) -> Ran {
        finish(&mut self.command(args))
    }
}

pub(crate) fn finish(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { status: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}
