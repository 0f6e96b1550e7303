//! A private cluster of the build under test, with its connections, and a standby when one is wanted.

use std::path::Path;
use std::time::{Duration, Instant};

use heapsim_check::Invariant;
use heapsim_engine::Point;
use heapsim_page::BlockSize;
use postgres::{Config, NoTls};

use super::link::{Link, PATIENCE};
use super::problem::{Halt, Judged, Witness};
use crate::Error;
use crate::instrument::{CONTROLS, Entry};
use crate::real::{CREATE_ENLIST, Cluster, ENLIST, Watcher, failed};

/// The first version whose amcheck can check a heap.
const OLDEST_VERSION: u32 = 14;
const DATABASE: &str = "heapsim";
const EXTENSIONS: [&str; 4] = ["amcheck", "btree_gist", "pageinspect", "pg_visibility"];
/// The catalogs are vacuumed after this many runs.
const RUNS_PER_VACUUM: u32 = 40;
/// How many lines of a log are shown.
const LOG_LINES: usize = 12;

const CLUSTER_SETTINGS: &str =
    "shared_buffers = 32MB\nmax_connections = 120\njit = off\nmax_wal_size = 256MB\n";

/// Whoever closes a cycle of waits finds it at once, and so is always the victim.
const SESSION_OPTIONS: &str = "-c search_path=public,heapsim -c max_parallel_workers_per_gather=0 -c timezone=UTC \
    -c datestyle=ISO -c deadlock_timeout=1ms -c log_min_messages=fatal -c lc_messages=C";

/// What a build says of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Build {
    /// Its version, such as `18.6`.
    pub version: String,
    /// The block size that it was built with.
    pub block_size: BlockSize,
    /// Whether `heapsim instrument` has given it pause points.
    pub has_pause_points: bool,
    pub(super) major: u32,
}

struct Standby {
    admin: Link,
    cluster: Cluster,
}

/// The connections to a primary, none of which outlives a crash.
pub(super) struct Connections {
    pub(super) watcher: Watcher,
    /// It works in the scenario's database, and only while all the others stand still.
    pub(super) inspector: Link,
    /// Those that no run is using. A new backend takes longer to warm its caches than a run takes.
    idle: Vec<Link>,
}

/// How `mask_unused_space` fails on a page of zeros. Crash recovery rightly has such pages where the file was later truncated, but
/// the consistency check of 18.6 does not allow for them. A standby has none, so the check is whole there.
const EMPTY_PAGE_MASKED: &str = "invalid page pd_lower 0 pd_upper 0 pd_special 0";

pub(super) struct Rig {
    pub(super) build: Build,
    pub(super) links: Connections,
    standby: Option<Standby>,
    runs: u32,
    /// Whether it has failed to recover.
    pub(super) is_down: bool,
    pub(super) cluster: Cluster,
}

fn session_config(cluster: &Cluster) -> Config {
    let mut config = cluster.config();
    config.dbname(DATABASE).options(SESSION_OPTIONS);
    config
}

/// A connection that never waits for long.
fn impatient_config(cluster: &Cluster) -> Config {
    let mut config = session_config(cluster);
    config.options(&format!("{SESSION_OPTIONS} -c lock_timeout=5ms"));
    config
}

impl Connections {
    fn open(cluster: &Cluster) -> Result<Self, Error> {
        let mut watcher = Watcher::connect(&cluster.config())?;
        watcher.attach_pauses()?;
        Ok(Self { watcher, inspector: Link::open(impatient_config(cluster))?, idle: Vec::new() })
    }
}

/// Makes the scenarios' database, and returns the server's version, as a number too, and its block size.
fn prepare(cluster: &Cluster) -> Result<(String, u32, usize), Error> {
    let mut owner = cluster.config().connect(NoTls).map_err(failed("connect to the server"))?;
    let about = "SELECT current_setting('server_version'), current_setting('server_version_num')::int / 10000, current_setting('block_size')::int";
    let row = owner.query_one(about, &[]).map_err(failed("query the server"))?;
    let (version, major, bytes): (String, i32, i32) = (row.get(0), row.get(1), row.get(2));
    if (major as u32) < OLDEST_VERSION {
        return Err(Error::new(format!(
            "the server is version {version}, and the oldest that can be checked is {OLDEST_VERSION}"
        )));
    }
    owner.batch_execute(&format!("CREATE DATABASE {DATABASE}")).map_err(failed("create a database"))?;
    let mut client = session_config(cluster).connect(NoTls).map_err(failed("connect to the server"))?;
    client.batch_execute("CREATE SCHEMA heapsim").map_err(failed("create a schema"))?;
    for extension in EXTENSIONS {
        let doing =
            format!("install {extension}, which `make -C contrib/{extension} install` adds to a build");
        client
            .batch_execute(&format!("CREATE EXTENSION {extension} SCHEMA heapsim"))
            .map_err(failed(&doing))?;
    }
    // Without the module there are no pause points, and nobody calls this.
    let _ = client.batch_execute(CREATE_ENLIST);
    Ok((version, major as u32, bytes as usize))
}

/// The lines of a log from the first that tells of a failure.
fn failure_in(log: &str) -> Vec<String> {
    let is_harmless = |line: &&str| {
        [
            "terminating connection",
            "database system is",
            "replication",
            "WAL stream",
            "to the primary server",
            "connection to client",
        ]
        .iter()
        .any(|it| line.contains(it))
    };
    let is_failure = |line: &&str| {
        ["TRAP:", "PANIC:", "FATAL:", "terminated by signal", "exited with exit code"]
            .iter()
            .any(|it| line.contains(it))
    };
    log.lines().skip_while(|it| !is_failure(it) || is_harmless(it)).take(LOG_LINES).map(Into::into).collect()
}

fn failed_redo(what: &str) -> Halt {
    Halt::found(Invariant::Redo, Witness::Crash, what)
}

impl Rig {
    pub(super) fn start(bin: &Path) -> Result<Self, Error> {
        let cluster = Cluster::start(bin, CLUSTER_SETTINGS)?;
        let (version, major, bytes) = prepare(&cluster)?;
        let block_size = BlockSize::from_bytes(bytes)
            .ok_or_else(|| Error::new(format!("the server's block size is {bytes} bytes")))?;
        let links = Connections::open(&cluster)?;
        let has_pause_points = CONTROLS.iter().all(|it| links.watcher.has_point(Entry::named(it)));
        Ok(Self {
            build: Build { version, block_size, has_pause_points, major },
            links,
            standby: None,
            runs: 0,
            is_down: false,
            cluster,
        })
    }

    /// Whether a backend can be held at `point`. Where it has a page locked, the others would stop where no one can see.
    pub(super) fn can_pause_at(&self, point: Point) -> bool {
        self.build.has_pause_points
            && !point.holds_buffer_lock()
            && self.links.watcher.has_point(Entry::of(point))
    }

    /// Empties the database for a run, which `needs_standby` or not.
    pub(super) fn reset(&mut self, needs_standby: bool) -> Judged {
        self.standby = self.standby.take().filter(|_| needs_standby);
        // The sessions of a run that ended early may not have gone yet.
        self.links
            .inspector
            .execute("SET LOCAL lock_timeout = 0; DROP SCHEMA public CASCADE; CREATE SCHEMA public")?;
        self.runs += 1;
        if self.runs.is_multiple_of(RUNS_PER_VACUUM) {
            self.links.inspector.execute("VACUUM (TRUNCATE off)")?;
        }
        if needs_standby && self.standby.is_none() {
            let cluster = self.cluster.start_standby()?;
            self.standby = Some(Standby { admin: Link::open(cluster.config())?, cluster });
        }
        self.catch_up()
    }

    /// A connection to the primary that is in no transaction and has set nothing.
    pub(super) fn connect(&mut self) -> Judged<Link> {
        if let Some(link) = self.links.idle.pop() {
            return Ok(link);
        }
        let link = self.connect_freely()?;
        if self.build.has_pause_points {
            link.execute(ENLIST)?;
        }
        Ok(link)
    }

    /// A new connection to the primary, whose backend is never held.
    pub(super) fn connect_freely(&self) -> Judged<Link> {
        Ok(Link::open(session_config(&self.cluster))?)
    }

    /// Takes back a connection to the primary that is in no transaction.
    pub(super) fn give_back(&mut self, link: Link) -> Judged {
        link.execute("DISCARD ALL")?;
        self.links.idle.push(link);
        Ok(())
    }

    pub(super) fn connect_to_standby(&self) -> Judged<Link> {
        let standby = self.standby.as_ref().expect("the run has asked for one");
        Link::open(impatient_config(&standby.cluster)).map_err(|_| failed_redo("the standby has stopped"))
    }

    /// Waits until the standby, if there is one, has replayed all that the primary has done.
    pub(super) fn catch_up(&mut self) -> Judged {
        let Some(standby) = &self.standby else { return Ok(()) };
        self.links.inspector.execute(
            "SELECT pg_logical_emit_message(true, 'heapsim', '') WHERE pg_current_wal_insert_lsn() > pg_current_wal_flush_lsn()",
        )?;
        let end = self.links.inspector.number("SELECT (pg_current_wal_flush_lsn() - '0/0')::int8")?;
        let started = Instant::now();
        loop {
            match standby.admin.number("SELECT (pg_last_wal_replay_lsn() - '0/0')::int8") {
                Ok(replayed) if replayed >= end => return Ok(()),
                Ok(_) if started.elapsed() < PATIENCE => std::thread::sleep(Duration::from_millis(1)),
                Ok(_) => {
                    return Err(Halt::found(
                        Invariant::Redo,
                        Witness::Hang,
                        "the standby does not get on with replay",
                    ));
                }
                Err(_) => return Err(failed_redo("the standby has stopped")),
            }
        }
    }

    /// Stops the primary at once and recovers it. Every connection to it is lost.
    pub(super) fn crash(&mut self) -> Judged {
        if self.cluster.crash().is_err() {
            self.is_down = true;
            return Err(if self.cluster.log().contains(EMPTY_PAGE_MASKED) {
                Halt::Unjudged("wal_consistency_checking met a page that a later truncation had emptied")
            } else {
                failed_redo("the server does not recover from a crash")
            });
        }
        self.links = Connections::open(&self.cluster)?;
        Ok(())
    }

    /// What the servers have logged of a failure.
    pub(super) fn log_of_failure(&self) -> Vec<String> {
        // The postmaster hears of a backend's end after its client does.
        std::thread::sleep(Duration::from_millis(100));
        [&self.cluster]
            .into_iter()
            .chain(self.standby.as_ref().map(|it| &it.cluster))
            .flat_map(|it| failure_in(&it.log()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::failure_in;

    #[test]
    fn a_log_is_shown_from_its_first_failure() {
        let log = "LOG:  ready\nFATAL:  terminating connection due to administrator command\nTRAP: failed Assert(\"x\")\nLOG:  shutting down\n";
        assert_eq!(failure_in(log), ["TRAP: failed Assert(\"x\")", "LOG:  shutting down"]);
        assert!(failure_in("LOG:  ready\n").is_empty());
    }
}
