//! A private PostgreSQL cluster that listens only on a unix socket, and is removed when dropped.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::Error;

/// PostgreSQL will not run as root, so root's cluster belongs to `nobody`.
const NOBODY: u32 = 65534;
const USER: &str = "heapsim";
const PORT: u16 = 5432;

/// The settings under which the model's bytes are the server's, and some that make a scratch server fast.
const SETTINGS: &str = "listen_addresses = ''
autovacuum = off
full_page_writes = off
wal_level = replica
fsync = off
shared_buffers = 256MB
max_connections = 120
wal_keep_size = 1GB
";

#[derive(Debug)]
pub(super) struct Cluster {
    bin: PathBuf,
    folder: TempDir,
    is_root: bool,
}

fn cannot_set_up(error: std::io::Error) -> Error {
    Error::io("set up a cluster in", &std::env::temp_dir(), &error)
}

impl Cluster {
    pub(super) fn start(bin: &Path) -> Result<Self, Error> {
        let bin = std::path::absolute(bin).map_err(|error| Error::io("find", bin, &error))?;
        if let Some(missing) = ["initdb", "pg_ctl", "postgres"].iter().find(|it| !bin.join(it).is_file()) {
            let advice = "give the folder that `pg_config --bindir` prints";
            return Err(Error::new(format!("there is no {missing} in {}; {advice}", bin.display())));
        }
        let cluster = Self::in_new_folder(bin)?;
        cluster.run("initdb", &["-U", USER, "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"])?;
        cluster.launch("")
    }

    /// Starts a hot standby of this cluster.
    pub(super) fn start_standby(&self) -> Result<Self, Error> {
        let standby = Self::in_new_folder(self.bin.clone())?;
        let primary = self.connection_string();
        standby.run(
            "pg_basebackup",
            &["--dbname", &primary, "--checkpoint=fast", "--no-sync", "--write-recovery-conf"],
        )?;
        let conninfo = primary.replace('\\', "\\\\").replace('\'', "''");
        standby.launch(&format!("primary_conninfo = '{conninfo}'\nmax_standby_streaming_delay = 0\nwal_receiver_status_interval = 1s\n"))
    }

    fn in_new_folder(bin: PathBuf) -> Result<Self, Error> {
        let folder = tempfile::Builder::new().prefix("heapsim-").tempdir().map_err(cannot_set_up)?;
        // Whoever can reach the socket is a superuser.
        std::fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .map_err(cannot_set_up)?;
        let is_root = folder.path().metadata().map_err(cannot_set_up)?.uid() == 0;
        if is_root {
            std::os::unix::fs::chown(&folder, Some(NOBODY), Some(NOBODY)).map_err(cannot_set_up)?;
        }
        Ok(Self { bin, folder, is_root })
    }

    fn launch(self, more_settings: &str) -> Result<Self, Error> {
        let socket = self.folder.path().to_string_lossy().replace('\'', "''");
        let settings =
            format!("{SETTINGS}{more_settings}port = {PORT}\nunix_socket_directories = '\"{socket}\"'\n");
        std::fs::write(self.folder.path().join("data/postgresql.auto.conf"), settings)
            .map_err(cannot_set_up)?;
        self.run("pg_ctl", &["start", "--wait", "--log", "log"])?;
        Ok(self)
    }

    fn run(&self, program: &str, args: &[&str]) -> Result<(), Error> {
        let mut command = Command::new(self.bin.join(program));
        command.args(["-D", "data"]).args(args).current_dir(&self.folder).stdin(Stdio::null());
        command.env("LC_ALL", "C").env_remove("PGOPTIONS").env_remove("PGPORT");
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        let problem = match command.output() {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => {
                let log = std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
                format!("{}{log}", String::from_utf8_lossy(&output.stderr))
            }
            Err(error) => error.to_string(),
        };
        let who = if self.is_root { " (run as nobody, who must be able to read it)" } else { "" };
        Err(Error::new(format!("{}{who} failed: {}", self.bin.join(program).display(), problem.trim())))
    }

    pub(super) fn connection_string(&self) -> String {
        let socket = self.folder.path().to_string_lossy().replace('\\', "\\\\").replace('\'', "\\'");
        format!("host='{socket}' port={PORT} user={USER}")
    }

    pub(super) fn config(&self) -> postgres::Config {
        let mut config = postgres::Config::new();
        config.host_path(self.folder.path()).port(PORT).user(USER).dbname("postgres");
        config
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // If it never started there is nothing to stop.
        let _ = self.run("pg_ctl", &["stop", "--wait", "--mode", "immediate"]);
    }
}
