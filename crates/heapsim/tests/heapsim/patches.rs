//! `fuzz --pg-bin` and `replay --pg-bin`. The live tests need what those of `live.rs` do.

#![cfg(unix)]

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::live::bin;
use crate::support::{Folder, in_repository};

/// A build that is the real one, but whose server starts with these options.
fn build_with(options: &str) -> tempfile::TempDir {
    let (folder, real) = (tempfile::tempdir().unwrap(), PathBuf::from(bin()));
    let script = |name: &str, body: String| {
        std::fs::write(folder.path().join(name), format!("#!/bin/sh\n{body}\n")).unwrap();
        std::fs::set_permissions(folder.path().join(name), PermissionsExt::from_mode(0o755)).unwrap();
    };
    for name in ["initdb", "postgres", "pg_basebackup"] {
        script(name, format!("exec '{}' \"$@\"", real.join(name).display()));
    }
    script("pg_ctl", format!("exec '{}' -o '{options}' \"$@\"", real.join("pg_ctl").display()));
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
    folder
}

#[test]
fn a_folder_without_a_server_is_refused() {
    let ran = Folder::new().heapsim("fuzz --pg-bin .").exits(2);
    assert!(ran.err.contains("there is no initdb"), "{}", ran.err);
    for args in [
        "--pg-bin . --fault lost-key-share",
        "--pg-bin . --block-size all",
        "--keep-going",
        "--baseline-bin .",
    ] {
        Folder::new().heapsim(&format!("fuzz {args}")).exits(2);
    }
}

#[test]
#[ignore = "needs a server"]
fn a_live_server_has_only_the_known_bugs() {
    let report = Folder::new().heapsim(&format!("fuzz --pg-bin {} --runs 40 --json", bin())).exits(0).json();
    assert_eq!(report["runs"], 40);
    // The replies do not say what a foreign key, a rewrite, a REINDEX or a concurrent drop owes, so the kept cases that have one are given up.
    assert!(report["kept_cases"].as_u64() > Some(100) && report["unjudged"].as_u64() < Some(20), "{report}");
    assert!(report["known_bugs"]["gist-ios-no-interlock"].as_u64() > Some(0), "{report}");
}

#[test]
#[ignore = "needs a server"]
fn a_live_replay_fails_while_the_bug_is_there_and_refuses_a_pause_that_it_cannot_make() {
    let replay = |case: &str| {
        Folder::new().heapsim(&format!("replay {} --pg-bin {}", in_repository(case).display(), bin()))
    };
    let ran = replay("seeds/faults/gist-ios-no-interlock.spec").exits(1);
    assert!(ran.out.contains("This is gist-ios-no-interlock, a known bug"), "{}", ran.out);
    replay("seeds/faults/bitmap-skip-fetch.spec").exits(0);
    let ran = replay("seeds/servers/lost-key-share.spec").exits(2);
    assert!(ran.err.contains("has no pause points"), "{}", ran.err);
}

#[test]
#[ignore = "needs a server"]
fn a_live_copy_that_fails_before_its_data_is_no_finding() {
    let folder = Folder::new().with(
        "copy.sql",
        "COPY t FROM stdin;\n1\n\\.\nCREATE TABLE t (a int);\nCOPY t FROM stdin;\n2\n\\.\n",
    );
    folder.heapsim(&format!("replay copy.sql --pg-bin {}", bin())).exits(0);
}

/// A server that makes every transaction REPEATABLE READ gives wrong answers, as a patch might.
#[test]
#[ignore = "needs a server"]
fn a_live_finding_is_shrunk_kept_and_blamed_on_the_patch() {
    let (folder, patched) =
        (Folder::new(), build_with("-c default_transaction_isolation=\"repeatable read\""));
    let patched = patched.path().display();
    let command = format!(
        "fuzz --pg-bin {patched} --baseline-bin {} --generated-only --jobs 1 --runs 128 --json",
        bin()
    );
    let report = folder.heapsim(&command).exits(1).json();
    let finding = &report["violations"][0];
    assert_eq!((&finding["witness"], &finding["in_baseline"]), (&"oracle".into(), &false.into()), "{report}");
    assert!(finding["spec"].as_str().unwrap().matches("\nstep ").count() <= 10, "{report}");

    let case = finding["case"].as_str().unwrap();
    folder.heapsim(&format!("replay {case} --pg-bin {patched}")).exits(1);
    folder.heapsim(&format!("replay {case} --pg-bin {}", bin())).exits(0);
    folder.heapsim(&format!("replay {case} --expect")).exits(0);
}

fn wait_until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(120));
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[test]
#[ignore = "needs a server"]
fn no_live_cluster_outlasts_a_kill() {
    let temporary = tempfile::tempdir().unwrap();
    std::fs::set_permissions(&temporary, PermissionsExt::from_mode(0o1777)).unwrap();
    let clusters = || temporary.path().read_dir().unwrap().map(|it| it.unwrap().path()).collect::<Vec<_>>();
    let mut command = Command::new(env!("CARGO_BIN_EXE_heapsim"));
    command.args(["fuzz", "--jobs", "1", "--pg-bin", &bin()]).env("TMPDIR", temporary.path());
    let mut heapsim = command.stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| clusters().iter().any(|it| it.join(".s.PGSQL.5432").exists()));
    let pid_file = std::fs::read_to_string(clusters()[0].join("data/postmaster.pid")).unwrap();
    heapsim.kill().unwrap();
    heapsim.wait().unwrap();
    wait_until(|| clusters().is_empty());
    let status = Path::new("/proc").join(pid_file.lines().next().unwrap()).join("status");
    wait_until(|| std::fs::read_to_string(&status).map_or(true, |it| it.contains("zombie")));
}

#[test]
#[ignore = "needs a server"]
fn a_live_race_fails_when_an_answer_changes() {
    let spec = "# heapsim: format 2\n# heapsim: race\nsetup { CREATE TABLE t (id int); }\nteardown { DROP TABLE t; }\n\
                session a\nstep a_insert { INSERT INTO t VALUES (1); }\nsession b\nstep b_select { SELECT count(*) FROM t; }\n";
    let ran = Folder::new()
        .with("race.spec", spec)
        .heapsim(&format!("replay race.spec --pg-bin {}", bin()))
        .exits(1);
    assert!(ran.out.contains("during a race"), "{}", ran.out);
}
