//! Long scripts: against psql, against themselves at a tenth of the size, and at a published size.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use heapsim::diff::Server;

use super::{MEGABYTE, Targets, median};
use crate::program::{Heapsim, Ran, in_repository, measure};

/// The rows that the shipped write-back workload has.
const ROWS: u64 = 1_000_000;
const MOST_GROWTH: f64 = 13.0;

/// A shipped workload with other numbers of rows.
fn resized(name: &str, shipped: u64, rows: u64) -> Result<String> {
    let text = std::fs::read_to_string(in_repository(&format!("crates/heapsim/workloads/{name}.sql")))?;
    let series = |rows| format!("generate_series(1, {rows})");
    ensure!(text.contains(&series(shipped)), "{name} no longer has {shipped} rows");
    Ok(text.replace(&series(shipped), &series(rows)))
}

fn write_script(text: &str) -> Result<PathBuf> {
    let folder = in_repository("target/bench");
    std::fs::create_dir_all(&folder)?;
    std::fs::write(folder.join("script.sql"), text)?;
    Ok(folder.join("script.sql"))
}

fn run_script(heapsim: &Heapsim, options: &str, text: &str) -> Result<Ran> {
    let ran = measure(heapsim.command(&format!("run {options}")).arg(write_script(text)?))?;
    ensure!(ran.status == Some(0), "heapsim ended with status {:?}", ran.status);
    Ok(ran)
}

/// The one value that a script's one query printed.
fn printed(ran: &Ran) -> Result<u64> {
    ran.output.lines().find_map(|line| line.trim().parse().ok()).context("no number was printed")
}

pub(super) fn write_back(
    heapsim: &Heapsim,
    before: Option<&Heapsim>,
    bin: &Path,
    targets: &mut Targets,
) -> Result<()> {
    let script = resized("write-back", ROWS, ROWS)?
        + "SELECT pg_relation_size('w') + pg_relation_size('w_a') + pg_relation_size('w_d') AS bytes;\n";
    let server = Server::start(bin)?;
    let mut psql = Command::new(bin.join("psql"));
    let real =
        measure(psql.args(["-X", "-q", "-f"]).arg(write_script(&script)?).args(server.connection_string()))?;
    println!("\nThe write-back workload, {ROWS} rows, same sizes");
    println!("  psql on {}, fsync off: {:.1} s", server.version(), real.seconds);
    drop(server);

    let bytes = printed(&real)?;
    for (what, options, target) in [("--no-check", "--no-check", 5.0), ("every check on", "", 1.0)] {
        let ran = run_script(heapsim, options, &script)?;
        ensure!(ran.output == real.output, "the two outputs differ");
        let ratio = real.seconds / ran.seconds;
        let figure =
            format!("{:.1} s, {ratio:.2} times as fast, {} MB", ran.seconds, ran.peak_bytes / MEGABYTE);
        targets.report(&format!("write-back, {what}"), figure, &target.to_string(), ratio >= target);
        if let Some(before) = before {
            let ran = run_script(before, options, &script)?;
            println!("    the earlier build: {:.1} s, {} MB", ran.seconds, ran.peak_bytes / MEGABYTE);
        }
        if !options.is_empty() {
            let ratio = ran.peak_bytes as f64 / bytes as f64;
            let figure = format!("{ratio:.2} times the relations' {} MB", bytes / MEGABYTE);
            targets.report(&format!("memory with {options}"), figure, "2", ratio <= 2.0);
        }
    }
    Ok(())
}

/// Single-row updates of a small table, HOT and not, with a read or a VACUUM now and then.
fn short_statements(count: u64) -> Result<String> {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, a int, v int);\nCREATE INDEX t_a ON t (a);\n\
                 INSERT INTO t SELECT g, g, 0 FROM generate_series(1, 500) g;\n";
    let statement = |at: u64| match (at % 1000, at * 7919 % 500 + 1) {
        (0, _) => "VACUUM t;\n".into(),
        (turn, id) if turn % 100 == 0 => format!("SELECT v FROM t WHERE id = {id};\n"),
        (turn, id) if turn % 3 == 0 => format!("UPDATE t SET a = {at} WHERE id = {id};\n"),
        (_, id) => format!("UPDATE t SET v = v + 1 WHERE id = {id};\n"),
    };
    Ok([setup.to_owned()].into_iter().chain((1..=count).map(statement)).collect())
}

fn table_of(rows: u64) -> String {
    format!(
        "CREATE TABLE t (id int PRIMARY KEY, v int);\nINSERT INTO t SELECT g, 0 FROM generate_series(1, {rows}) g;\n"
    )
}

/// An update of each row by its key.
fn point_updates(rows: u64) -> Result<String> {
    let updates =
        (0..rows).map(|at| format!("UPDATE t SET v = v + 1 WHERE id = {};\n", at * 7919 % rows + 1));
    Ok(table_of(rows) + &updates.collect::<String>() + "SELECT sum(v) FROM t;\n")
}

/// Tables that are all made, then all used, and then all dropped.
fn many_tables(count: u64) -> Result<String> {
    let phases = [
        "CREATE TABLE # (id serial PRIMARY KEY, v text); INSERT INTO # (v) VALUES ('a');\n",
        "UPDATE # SET v = 'b' WHERE id = 1; SELECT * FROM #; VACUUM #;\n",
        "DROP TABLE #;\n",
    ];
    Ok(phases.iter().flat_map(|sql| (0..count).map(|at| sql.replace('#', &format!("t{at}")))).collect())
}

/// Lists as long as the table, in conditions that have an index and in some that have none.
fn long_lists(length: u64) -> Result<String> {
    let list = (0..length).map(|at| (at * 7 % length).to_string()).collect::<Vec<_>>().join(", ");
    let uses =
        ["SELECT count(*) FROM t WHERE id", "UPDATE t SET v = 1 WHERE id", "DELETE FROM t WHERE v + 1 NOT"];
    Ok(table_of(length) + &uses.map(|it| format!("{it} IN ({list});\n")).concat())
}

pub(super) fn points(heapsim: &Heapsim, bin: &Path, targets: &mut Targets) -> Result<()> {
    let (script, server) = (point_updates(30_000)?, Server::start(bin)?);
    let mut psql = Command::new(bin.join("psql"));
    let real =
        measure(psql.args(["-X", "-q", "-f"]).arg(write_script(&script)?).args(server.connection_string()))?;
    println!("\n30,000 point updates on 30,000 rows");
    println!("  psql on {}, fsync off: {:.2} s", server.version(), real.seconds);
    drop(server);
    let ran = run_script(heapsim, "", &script)?;
    ensure!(ran.output == real.output, "the two outputs differ");
    let figure = format!("{:.2} s, {:.2} times as fast", ran.seconds, real.seconds / ran.seconds);
    targets.report("point updates, every check on", figure, "1", ran.seconds < real.seconds);
    Ok(())
}

pub(super) fn scale(heapsim: &Heapsim, targets: &mut Targets) -> Result<()> {
    println!("\nTen times the work, median of 3");
    let write_back: fn(u64) -> Result<String> = |rows| resized("write-back", ROWS, rows);
    let kinds = [
        ("rows", 20_000, write_back),
        ("statements", 10_000, short_statements),
        ("point updates and rows", 3000, point_updates),
        ("tables", 200, many_tables),
        ("values in lists and rows", 10_000, long_lists),
    ];
    for (unit, least, script) in kinds {
        for (checks, options) in [("--no-check", "--no-check"), ("every check on", "")] {
            let time = |size| -> Result<[f64; 2]> {
                let runs = (0..3)
                    .map(|_| run_script(heapsim, options, &script(size)?))
                    .collect::<Result<Vec<_>>>()?;
                Ok([median(runs.iter().map(|it| it.seconds).collect()), runs[0].peak_bytes as f64])
            };
            let (small, large) = (time(least)?, time(10 * least)?);
            let [seconds, memory] = [0, 1].map(|at| large[at] / small[at]);
            targets.report(
                &format!("{least} to {} {unit}, {checks}", 10 * least),
                format!("{seconds:.1} times the time ({:.2} s), {memory:.1} times the memory", large[0]),
                &MOST_GROWTH.to_string(),
                seconds.max(memory) <= MOST_GROWTH,
            );
        }
    }
    Ok(())
}

pub(super) fn zz(heapsim: &Heapsim, targets: &mut Targets) -> Result<()> {
    const PUBLISHED: u64 = 1_592_921;
    let script = resized("zz", 18_000, 180_000_000)? + "SELECT n_tup_del FROM pg_stat_user_tables;\n";
    let ran = run_script(heapsim, "--no-check", &script)?;
    let (deleted, gigabytes) = (printed(&ran)?, ran.peak_bytes as f64 / 1e9);
    println!("\nThe zz workload, 360,000,000 rows, --no-check: {:.0} s", ran.seconds);
    targets.report("rows deleted", deleted.to_string(), &PUBLISHED.to_string(), deleted == PUBLISHED);
    targets.report("memory for zz", format!("{gigabytes:.1} GB"), "16 GB", gigabytes <= 16.0);
    Ok(())
}
