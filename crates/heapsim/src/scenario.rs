//! Scripts, specs and kept cases, read from text.

use crate::psql::Reading;
use heapsim_search::Simulation;
use std::io::Read;
use std::path::{Path, PathBuf};

use heapsim_engine::World;
use heapsim_page::BlockSize;
use heapsim_scenario::{Script, Spec, Statement};
use heapsim_search::USUAL_FIRST_XID;
use heapsim_sql::MAX_FILE_BYTES;

use crate::Error;
use crate::files::{file_name, keep};
use crate::header::Header;

#[derive(Clone, Debug)]
pub(crate) enum Body {
    Script(std::sync::Arc<Script>),
    Spec(Spec),
}

/// A psql script or an isolationtester spec. With `heapsim:` header lines it is a kept case.
#[derive(Clone, Debug)]
pub struct Scenario {
    name: String,
    text: String,
    pub(crate) body: Body,
    pub(crate) header: Option<Header>,
    pub(crate) reading: Reading,
    /// Whether it is a script whose text depends on its own results, so that it has to be read again for each run.
    pub(crate) needs_answers: bool,
}

impl Scenario {
    /// Reads `text`. Messages call it `name`, whose ending `.sql` or `.spec` says what it is; with any other
    /// name the text decides.
    ///
    /// # Errors
    /// It is malformed, or uses something that heapsim does not model.
    pub fn parse(name: &str, text: &str) -> Result<Self, Error> {
        Self::from_reader(name, text.as_bytes())
    }

    /// Reads a file, as [`Self::parse`] reads text.
    ///
    /// # Errors
    /// As for [`Self::parse`], or the file cannot be read.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::read_as(path.as_ref(), Reading::default())
    }

    pub(crate) fn read_as(path: &Path, reading: Reading) -> Result<Self, Error> {
        let file = std::fs::File::open(path).map_err(|error| Error::io("read", path, &error))?;
        Self::from_reader_as(
            &path.to_string_lossy(),
            file,
            Reading { folder: path.parent().map(Path::to_owned), ..reading },
        )
    }

    /// Reads UTF-8, or UTF-16 with a byte order mark, from `reader`, as [`Self::parse`] reads text.
    ///
    /// # Errors
    /// As for [`Self::parse`], or the reader fails.
    pub fn from_reader(name: &str, reader: impl Read) -> Result<Self, Error> {
        Self::from_reader_as(name, reader, Reading::default())
    }

    pub(crate) fn from_reader_as(name: &str, reader: impl Read, reading: Reading) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        // One byte past the limit is enough to be refused for it.
        let read = reader.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes);
        read.map_err(|error| Error::io("read", name.as_ref(), &error))?;
        let refuse = |error| Error::input(name, &error);
        let text = heapsim_sql::decode(&bytes).map_err(refuse)?;
        let is_spec = match Path::new(name).extension().map(|it| it.to_ascii_lowercase()) {
            Some(ending) if ending == "spec" => true,
            Some(ending) if ending == "sql" => false,
            _ => heapsim_sql::looks_like_spec(&text),
        };
        let (header, body, needs_answers) = if is_spec {
            let spec = heapsim_sql::read_spec(&text).map_err(refuse)?;
            check_sessions(name, &spec)?;
            (Header::read(name, &text, Some(&spec))?, Body::Spec(spec), false)
        } else {
            let (header, (script, needs_answers)) =
                (Header::read(name, &text, None)?, reading.read(&text, None).map_err(refuse)?);
            (header, Body::Script(script.into()), needs_answers)
        };
        Ok(Self { name: name.into(), text, body, header, reading, needs_answers })
    }

    /// The script as psql would go through it on `server`, which has run nothing yet.
    pub(crate) fn steered_by(&self, mut server: Simulation) -> Result<Self, Error> {
        if let Body::Script(script) = &self.body {
            server.prepare_for(script.queries());
        }
        let (script, _) =
            self.reading.read(&self.text, Some(server)).map_err(|error| Error::input(&self.name, &error))?;
        Ok(Self { body: Body::Script(script.into()), needs_answers: false, ..self.clone() })
    }

    /// A case that heapsim made, read back from its text. That proves that the file will open.
    pub(crate) fn kept(stem: &str, header: &Header, spec: &Spec) -> Self {
        let (name, text) = (file_name(&format!("{stem}.spec")), format!("{}\n{spec}", header.to_text(spec)));
        Self::parse(&name, &text)
            .unwrap_or_else(|error| panic!("a case cannot be read back ({error}):\n{text}"))
    }

    /// Writes its text into `folder` under its name, numbered if another file has that, and returns the path.
    pub(crate) fn write_to(&self, folder: &Path) -> Result<PathBuf, Error> {
        keep(folder, &self.name, &self.text)
    }

    /// The name that it was read under.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it has `heapsim:` header lines.
    pub fn is_kept_case(&self) -> bool {
        self.header.is_some()
    }

    /// What keeps isolationtester from running it, as its header says, on a stock PostgreSQL 18.
    pub fn obstacles(&self) -> Vec<String> {
        let header = self.header.clone().unwrap_or_default();
        let has_copy = matches!(&self.body, Body::Spec(spec) if {
            let mut queries = spec.setup.iter().chain(spec.step_ids().map(|id| &spec.step(id).query));
            queries.any(|query| query.statements.iter().any(|it| matches!(it, Statement::Copy(_))))
        });
        let own_setting = match &self.body {
            Body::Spec(spec) => spec.queries().flat_map(|it| it.statements.iter()).find_map(|it| match it {
                Statement::Set { parameter, .. } if parameter.is_simulated() => Some(*parameter),
                _ => None,
            }),
            _ => None,
        };
        let obstacles = [
            header.is_race.then(|| "a race".into()),
            (!header.moves.is_empty()).then(|| "the schedule in its header".into()),
            header
                .model
                .filter(|it| it != heapsim_engine::Model::name(&heapsim_models::Pg18))
                .map(|it| format!("the design {it}")),
            matches!(&self.body, Body::Spec(spec) if spec.queries().any(|it| it.statements.iter().any(Statement::needs_wal))).then(|| "a standby or a crash".into()),
has_copy.then(|| "data for COPY".into()),
            own_setting.map(|it| format!("the effect of {}", it.name())),
            header
                .block_size
                .filter(|it| *it != BlockSize::default())
                .map(|it| format!("a block size of {it}")),
            header.next_xid.filter(|it| *it != USUAL_FIRST_XID).map(|it| format!("a next xid of {it}")),
            header
                .cleanup_delay
                .map(|age| format!("vacuum_defer_cleanup_age = {age}, which PostgreSQL 16 removed")),
        ];
        obstacles.into_iter().flatten().collect()
    }

    /// The invariant that its header says it breaks.
    pub fn expected_violation(&self) -> Option<&'static str> {
        self.header.as_ref()?.expected.map(|invariant| invariant.name())
    }
}

fn check_sessions(name: &str, spec: &Spec) -> Result<(), Error> {
    // One connection is for setup and teardown.
    let most = World::MAX_BACKENDS - 1;
    spec.sessions.get(most).map_or(Ok(()), |session| {
        let line = session.steps[0].query.origin.as_ref().map(|origin| origin.last_line);
        Err(Error::at(name, line, format!("not supported: more than {most} sessions")))
    })
}
