//! A private PostgreSQL cluster that listens only on a unix socket, and is removed when dropped.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::Error;

/// PostgreSQL will not run as root, so root's cluster belongs to `nobody`.
const NOBODY: u32 = 65534;
const USER: &str = "heapsim";
const PORT: u16 = 5432;

/// Nothing happens but what a scenario does, and a scratch server need not outlast the machine.
const SETTINGS: &str = "listen_addresses = ''
autovacuum = off
full_page_writes = off
wal_level = replica
fsync = off
restart_after_crash = off
wal_keep_size = 1GB
";

/// Waits for the end of its input, which comes however heapsim ends, and then removes the cluster.
const JANITOR: &str = r#"read -r _; "$0" stop -D data --wait --mode immediate; rm -rf -- "$1""#;

#[derive(Debug)]
pub(crate) struct Cluster {
    bin: PathBuf,
    folder: TempDir,
    is_root: bool,
    settings: &'static str,
    janitor: Option<Child>,
}

fn cannot_set_up(error: std::io::Error) -> Error {
    Error::io("set up a cluster in", &std::env::temp_dir(), &error)
}

impl Cluster {
    /// `settings` are lines for `postgresql.conf`.
    pub(crate) fn start(bin: &Path, settings: &'static str) -> Result<Self, Error> {
        let bin = std::path::absolute(bin).map_err(|error| Error::io("find", bin, &error))?;
        if let Some(missing) = ["initdb", "pg_ctl", "postgres"].iter().find(|it| !bin.join(it).is_file()) {
            let advice = "give the folder that `pg_config --bindir` prints";
            return Err(Error::new(format!("there is no {missing} in {}; {advice}", bin.display())));
        }
        let cluster = Self::in_new_folder(bin, settings)?;
        cluster.run("initdb", &["-U", USER, "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"])?;
        cluster.launch("")
    }

    /// Starts a hot standby of this cluster.
    pub(crate) fn start_standby(&self) -> Result<Self, Error> {
        let standby = Self::in_new_folder(self.bin.clone(), self.settings)?;
        let primary = self.connection_string();
        standby.run(
            "pg_basebackup",
            &["--dbname", &primary, "--checkpoint=fast", "--no-sync", "--write-recovery-conf"],
        )?;
        let conninfo = primary.replace('\\', "\\\\").replace('\'', "''");
        standby.launch(&format!("primary_conninfo = '{conninfo}'\nmax_standby_streaming_delay = 0\nwal_receiver_status_interval = 1s\nwal_retrieve_retry_interval = 20ms\n"))
    }

    fn in_new_folder(bin: PathBuf, settings: &'static str) -> Result<Self, Error> {
        let folder = tempfile::Builder::new().prefix("heapsim-").tempdir().map_err(cannot_set_up)?;
        // Whoever can reach the socket is a superuser.
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o700)).map_err(cannot_set_up)?;
        let is_root = folder.path().metadata().map_err(cannot_set_up)?.uid() == 0;
        if is_root {
            std::os::unix::fs::chown(&folder, Some(NOBODY), Some(NOBODY)).map_err(cannot_set_up)?;
        }
        let mut cluster = Self { bin, folder, is_root, settings, janitor: None };
        let mut janitor = cluster.command(Path::new("sh"));
        janitor.args(["-c", JANITOR]).arg(cluster.bin.join("pg_ctl")).arg(cluster.folder.path());
        // In a group of its own it does not get the terminal's signals.
        janitor.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        cluster.janitor = Some(janitor.spawn().map_err(cannot_set_up)?);
        Ok(cluster)
    }

    fn launch(self, more_settings: &str) -> Result<Self, Error> {
        let socket = self.folder.path().to_string_lossy().replace('\'', "''");
        let settings = format!(
            "{SETTINGS}{}{more_settings}port = {PORT}\nunix_socket_directories = '\"{socket}\"'\n",
            self.settings
        );
        std::fs::write(self.folder.path().join("data/postgresql.auto.conf"), settings)
            .map_err(cannot_set_up)?;
        self.run("pg_ctl", &["start", "--wait", "--log", "log"])?;
        Ok(self)
    }

    /// Stops it as a crash would, and starts it again, which takes recovery.
    pub(crate) fn crash(&self) -> Result<(), Error> {
        self.run("pg_ctl", &["stop", "--wait", "--mode", "immediate"])?;
        self.run("pg_ctl", &["start", "--wait", "--log", "log"])
    }

    /// Puts `text` in a file that the server can read, and returns its path from the data directory.
    pub(crate) fn share_file(&self, name: &str, text: &str) -> Result<String, Error> {
        let path = self.folder.path().join(name);
        std::fs::write(&path, text).map_err(cannot_set_up)?;
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o644)).map_err(cannot_set_up)?;
        Ok(format!("../{name}"))
    }

    /// All that the server has logged.
    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.folder.path().join("log")).unwrap_or_default()).into()
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env("LC_ALL", "C").env_remove("PGOPTIONS").env_remove("PGPORT");
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn run(&self, program: &str, args: &[&str]) -> Result<(), Error> {
        let mut command = self.command(&self.bin.join(program));
        let problem = match command.args(["-D", "data"]).args(args).stdin(Stdio::null()).output() {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => format!("{}{}", String::from_utf8_lossy(&output.stderr), self.log()),
            Err(error) => error.to_string(),
        };
        let who = if self.is_root { " (run as nobody, who must be able to read it)" } else { "" };
        Err(Error::new(format!("{}{who} failed: {}", self.bin.join(program).display(), problem.trim())))
    }

    pub(crate) fn connection_string(&self) -> String {
        let socket = self.folder.path().to_string_lossy().replace('\\', "\\\\").replace('\'', "\\'");
        format!("host='{socket}' port={PORT} user={USER}")
    }

    pub(crate) fn config(&self) -> postgres::Config {
        let mut config = postgres::Config::new();
        config.host_path(self.folder.path()).port(PORT).user(USER).dbname("postgres");
        config
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Waiting for it ends its input first.
        let _ = self.janitor.as_mut().map(Child::wait);
    }
}
