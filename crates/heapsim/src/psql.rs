//! Reading a script with what psql has around it: the files beside it, and a server whose answers steer it.

use std::io::Read;
use std::path::{Component, Path, PathBuf};

use heapsim_engine::BackendId;
use heapsim_scenario::{Query, Script};
use heapsim_search::{Halt, Simulation};
use heapsim_sql::{Answer, Client, InputError, MAX_FILE_BYTES, Psql};

/// How a script is read.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reading {
    /// Where the script is, if it is a file.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) is_regress: bool,
    pub(crate) skips_unsupported: bool,
}

struct Surroundings<'a> {
    folder: Option<&'a Path>,
    server: Option<Simulation>,
}

impl Client for Surroundings<'_> {
    fn send(&mut self, query: &Query) -> Answer {
        let Some(server) = &mut self.server else { return Answer::Unknown };
        let before = server.clone();
        match server.execute(BackendId(0), query) {
            Ok(replies) => Answer::Replies(replies),
            Err(Halt::Refused { feature, .. }) => {
                *server = before;
                Answer::Refused(feature)
            }
            // The run itself will end here, and say why.
            Err(_) => {
                self.server = None;
                Answer::Unknown
            }
        }
    }

    fn include(&mut self, name: &str) -> Result<String, String> {
        let Some(folder) = self.folder else { return ().include(name) };
        let cannot = |error: std::io::Error| format!("cannot read {name}: {error}");
        let outside =
            || format!("\\i reads only files in the script's folder and below it, and {name} is not one");
        if !Path::new(name).components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir)) {
            return Err(outside());
        }
        let folder = folder.join(".").canonicalize().map_err(cannot)?;
        let path = Some(folder.join(name).canonicalize().map_err(cannot)?)
            .filter(|it| it.starts_with(&folder) && it.is_file())
            .ok_or_else(outside)?;
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|it| it.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(cannot)?;
        heapsim_sql::decode(&bytes).map_err(|error| format!("{name}:{error}"))
    }
}

impl Reading {
    /// Reads `text`, and runs its queries on `server` if there is one. Also says whether the script is right only with one.
    pub(crate) fn read(&self, text: &str, server: Option<Simulation>) -> Result<(Script, bool), InputError> {
        let mut psql = Psql::default();
        if self.is_regress {
            psql = psql.for_regress();
        }
        if self.skips_unsupported {
            psql = psql.skipping_unsupported();
        }
        let script = psql.read(text, &mut Surroundings { folder: self.folder.as_deref(), server })?;
        Ok((script, psql.needs_answers()))
    }
}
