//! The server's catalog as each session sees it.
//!
//! Asking a session would take a snapshot in it, and a session that waits or has failed cannot be asked. So the DDL that the server has
//! acknowledged is repeated on empty tables in the model, with the statements that begin and end transactions.

use std::sync::Arc;

use heapsim_engine::{BackendId, Interrupt, Rules, Status, Unobserved, World};
use heapsim_models::Pg18;
use heapsim_oracle::Catalog;
use heapsim_page::BlockSize;
use heapsim_scenario::{CreateIndex, LockMode, Reply, SqlError, Statement};
use heapsim_search::USUAL_FIRST_XID;

use super::problem::{Halt, Judged};

#[derive(Clone, Debug)]
pub(super) struct Twin {
    world: World,
    /// One more backend, whose lock holds a concurrent build where its index exists and is not valid.
    brake: BackendId,
}

fn changes_the_catalog(statement: &Statement) -> bool {
    use Statement::*;
    match statement {
        Begin(_) | Commit | Rollback | Savepoint(_) | Release(_) | RollbackTo(_) => true,
        CreateTable(_) | CreateIndex(_) | AlterTable { .. } | Truncate(_) | Drop { .. } => true,
        CreateFunction(_) | CreateTrigger { .. } | CreateExtension { .. } | Utility(_) => true,
        Select(_) | Insert(_) | Update(_) | Delete(_) | Copy(_) | Explain(_) | Vacuum(_) => false,
        Declare { .. }
        | Fetch { .. }
        | Scroll { .. }
        | Close(_)
        | SetTransaction(_)
        | Lock { .. }
        | Set { .. }
        | ResetAll => false,
        Server(_) | Inert(_) | Rejected { .. } => false,
    }
}

impl Twin {
    pub(super) fn new(sessions: usize) -> Self {
        let rules = Arc::new(Rules::new(Arc::new(Pg18)));
        Self {
            world: World::new(rules, BlockSize::default(), USUAL_FIRST_XID, sessions + 1),
            brake: BackendId(sessions as u8),
        }
    }

    pub(super) fn catalog(&self, session: BackendId) -> Catalog {
        heapsim_check::describe_catalog(self.world.catalog(), session)
    }

    pub(super) fn fingerprint(&mut self) -> u128 {
        self.world.fingerprint()
    }

    /// Runs `session` as far as it can go, and says whether its statement has succeeded.
    fn resume(&mut self, session: BackendId) -> bool {
        while self.world.status(session) == Status::Runnable {
            self.world.step(session, None, &mut Unobserved);
        }
        let has_failed = self.world.take_replies(session).iter().any(|it| matches!(it.1, Reply::Error(_)));
        self.world.status(session) == Status::Idle && !has_failed
    }

    fn run(&mut self, session: BackendId, statement: Statement) -> bool {
        self.world.submit(session, &[statement].into());
        self.resume(session)
    }

    fn is_building(&self, session: BackendId) -> bool {
        self.world.status(session) != Status::Idle
    }

    /// Takes in that a concurrent build has made its index.
    pub(super) fn began_build(&mut self, session: BackendId, index: &CreateIndex) -> Judged {
        if self.is_building(session) {
            return Ok(());
        }
        let lock =
            Statement::Lock { tables: vec![index.table.clone()], mode: LockMode::RowExclusive, nowait: true };
        if self.run(self.brake, Statement::Begin(None)) && self.run(self.brake, lock) {
            self.run(session, Statement::CreateIndex(Box::new(index.clone())));
        }
        if self.is_building(session) {
            Ok(())
        } else {
            Err(Halt::Unjudged("the model cannot repeat its DDL"))
        }
    }

    pub(super) fn succeeded(&mut self, session: BackendId, statement: &Statement) -> Judged {
        let agrees = match statement {
            _ if self.is_building(session) => {
                self.run(self.brake, Statement::Rollback) && self.resume(session)
            }
            // With no snapshot to outlast, a concurrent build waits for nobody.
            Statement::Begin(_) => self.run(session, Statement::Begin(None)),
            _ => !changes_the_catalog(statement) || self.run(session, statement.clone()),
        };
        if agrees { Ok(()) } else { Err(Halt::Unjudged("the model cannot repeat its DDL")) }
    }

    pub(super) fn failed(&mut self, session: BackendId) {
        if self.is_building(session) {
            self.world.interrupt(session, Interrupt::Cancel);
            self.resume(session);
            self.run(self.brake, Statement::Rollback);
        } else {
            self.run(
                session,
                Statement::Rejected { sql: String::new(), error: SqlError::new("it failed on the server") },
            );
        }
    }

    pub(super) fn disconnected(&mut self, session: BackendId) {
        self.failed(session);
        self.run(session, Statement::Rollback);
    }
}
