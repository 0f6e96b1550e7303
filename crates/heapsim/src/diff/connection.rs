//! One connection to the real server, on a thread of its own so that it can be left waiting for a lock.

use std::io::Write;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use heapsim_scenario::{Query, Reply, Statement};
use postgres::{Client, Config, NoTls, SimpleQueryMessage};

use crate::Error;
use crate::real::ENLIST;
use crate::real::failed;

/// What a query gave, in a form that both sides can be brought to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Answer {
    /// The headings and the rows of each result. The client library drops those that came before an error.
    pub(super) rows: Vec<String>,
    pub(super) notices: Vec<String>,
    pub(super) error: Option<String>,
}

fn line(cells: impl Iterator<Item = Option<impl AsRef<str>>>) -> String {
    cells
        .map(|cell| cell.map_or("\\N".into(), |it| it.as_ref().replace('\\', "\\\\").replace('|', "\\|")))
        .collect::<Vec<_>>()
        .join("|")
}

impl Answer {
    pub(super) fn of_model(replies: impl IntoIterator<Item = Reply>) -> Self {
        let mut answer = Self::default();
        for reply in replies {
            match reply {
                Reply::Rows(result) => {
                    answer.rows.push(line(result.columns.iter().map(|column| Some(&column.name))));
                    answer.rows.extend(result.rows.iter().map(|row| {
                        line(
                            row.iter()
                                .zip(&*result.columns)
                                .map(|(value, column)| (!value.is_null()).then(|| column.ty.format(value))),
                        )
                    }));
                }
                Reply::Info(text) => answer.notices.push(format!("INFO:  {text}")),
                Reply::Notice(text) => answer.notices.push(format!("NOTICE:  {text}")),
                Reply::Warning(text) => answer.notices.push(format!("WARNING:  {text}")),
                Reply::Error(error) => {
                    (answer.rows, answer.error) = (Vec::new(), Some(error.message.clone()))
                }
            }
        }
        answer
    }
}

fn execute(client: &mut Client, query: &Query) -> Result<Vec<String>, postgres::Error> {
    let sql = match &*query.statements {
        [statement @ Statement::Copy(copy)] => {
            let mut writer = client.copy_in(&statement.to_string())?;
            // An error in the data comes back from `finish`.
            let _ = writer.write_all(copy.data().as_bytes());
            return writer.finish().map(|_| Vec::new());
        }
        // The extensions are installed already. What shows of creating one is that it takes an xid.
        [Statement::CreateExtension { if_not_exists: false, .. }] => {
            "DO 'BEGIN PERFORM txid_current(); END'".into()
        }
        _ => query.to_string(),
    };
    let lines = client.simple_query(&sql)?.into_iter().filter_map(|message| match message {
        SimpleQueryMessage::RowDescription(columns) => {
            Some(line(columns.iter().map(|column| Some(column.name()))))
        }
        SimpleQueryMessage::Row(row) => Some(line((0..row.len()).map(|at| row.get(at)))),
        _ => None,
    });
    Ok(lines.collect())
}

pub(super) struct Connection {
    pub(super) pid: i32,
    queries: Sender<Query>,
    answers: Receiver<Result<Answer, Error>>,
}

impl Connection {
    /// With `enlists`, the server counts the backend's arrivals at its pause points, and holds it.
    pub(super) fn open(mut config: Config, enlists: bool) -> Result<Self, Error> {
        let (notify, notices) = channel();
        config.notice_callback(move |notice| {
            drop(notify.send(format!("{}:  {}", notice.severity(), notice.message())))
        });
        if enlists {
            // The schedule says when a deadlock check runs.
            config.options(&format!("{} -c deadlock_timeout=1d", config.get_options().unwrap_or_default()));
        }
        let mut client = config.connect(NoTls).map_err(failed("connect to the scratch database"))?;
        let pid =
            client.query_one("SELECT pg_backend_pid()", &[]).map_err(failed("query the server"))?.get(0);
        if enlists {
            client.batch_execute(ENLIST).map_err(failed("enlist a backend for pauses"))?;
        }
        let ((queries, inbox), (outbox, answers)) = (channel::<Query>(), channel());
        let serve = move || {
            for query in inbox {
                let (rows, error) = match execute(&mut client, &query) {
                    Ok(rows) => (rows, None),
                    Err(error) => match error.as_db_error().filter(|it| {
                        it.severity() == "ERROR" || it.message().ends_with("conflict with recovery")
                    }) {
                        Some(error) => (Vec::new(), Some(error.message().to_owned())),
                        None => return drop(outbox.send(Err(failed(&format!("run {query}"))(error)))),
                    },
                };
                // A conflict ends the whole connection, and the model goes on with a new one.
                if error.as_ref().is_some_and(|it| it.starts_with("terminating"))
                    && let Ok(fresh) = config.connect(NoTls)
                {
                    client = fresh;
                }
                // An error is sent before its transaction is aborted, and the next query is read only afterwards.
                if error.is_some() {
                    let _ = client.batch_execute("");
                }
                let _ = outbox.send(Ok(Answer { rows, notices: notices.try_iter().collect(), error }));
            }
        };
        std::thread::Builder::new()
            .spawn(serve)
            .map_err(|error| Error::new(format!("cannot start a thread: {error}")))?;
        Ok(Self { pid, queries, answers })
    }

    pub(super) fn send(&self, query: &Query) {
        // If the thread has ended, `poll` says why.
        let _ = self.queries.send(query.clone());
    }

    /// The answer to the query that was sent, if it comes within `patience`.
    pub(super) fn poll(&self, patience: Duration) -> Result<Option<Answer>, Error> {
        match self.answers.recv_timeout(patience) {
            Ok(answer) => answer.map(Some),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(Error::new("the server closed the connection")),
        }
    }
}
