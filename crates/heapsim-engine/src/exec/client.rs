//! Running the statements of a client that stands between the session and the server, in a design with a remote heap.
//!
//! One backend serves as both ends of that connection, since the near one only ever waits for the far one.

use std::sync::Arc;

use heapsim_remote::{RemoteWrite, Target};
use heapsim_scenario::{
    Delete, Frame, LockMode, Reply, ResultColumn, ResultSet, SqlError, Statement, TableRef, Update,
};
use heapsim_storage::model::Remote;
use heapsim_storage::xact::get_transaction_snapshot;
use heapsim_storage::{Count, Cx, LockTag, PortalId, Run};

use super::cursor::Cursors;
use super::environment::Env;
use super::modify::ModifyTable;
use super::modify_plan::{ModifyPlan, plan_delete, plan_update};
use super::{Machine, Plan, plan_statement};
use crate::ddl::partitions_of;

/// The statement's plan for its table, or for each of that table's partitions.
fn plan_partitions(cx: &mut Cx<'_>, statement: &Statement) -> Run<Vec<ModifyPlan>> {
    let named = match statement {
        Statement::Update(update) => &update.table,
        Statement::Delete(delete) => &delete.table,
        _ => unreachable!("only UPDATE and DELETE are remote writes"),
    };
    let parent = cx.find_relation(&named.name)?.table().clone();
    let mut targets = vec![named.clone()];
    if parent.partition_key.is_some() {
        cx.lock(LockTag::Table(parent.oid), LockMode::RowExclusive)?;
        let alias = Some(named.exposed_name().to_owned());
        targets = partitions_of(cx, &parent)
            .iter()
            .map(|it| TableRef { name: it.name.clone(), alias: alias.clone() })
            .collect();
    }
    let mut plans = Vec::new();
    for table in targets {
        plans.extend(match statement {
            Statement::Update(update) => {
                plan_update(cx, &Update { table, ..*update.clone() }, &Frame::default())?
            }
            Statement::Delete(delete) => {
                plan_delete(cx, &Delete { table, ..*delete.clone() }, &Frame::default())?
            }
            _ => unreachable!("only UPDATE and DELETE are remote writes"),
        });
    }
    if statement.runs_others() || plans.iter().any(|it| it.has_events) {
        return Err(SqlError::unsupported(
            "subqueries, functions, foreign keys and triggers in a remote write",
        )
        .into());
    }
    if plans.iter().flat_map(|plan| &plan.set).any(|(column, _)| Some(*column) == parent.partition_key) {
        return Err(SqlError::unsupported("an UPDATE of a partition key").into());
    }
    Ok(plans)
}

/// An UPDATE or DELETE that goes through the client.
#[derive(Clone, Debug, Hash)]
pub(crate) struct ClientRun {
    client: RemoteWrite,
    /// The columns of RETURNING.
    columns: Option<Arc<[ResultColumn]>>,
    /// The client's statement that is under way.
    running: Option<Machine>,
}

impl ClientRun {
    pub(super) fn new(cx: &mut Cx<'_>, statement: &Statement, remote: Remote) -> Run<Self> {
        let plans = plan_partitions(cx, statement)?;
        let columns = plans.first().and_then(|plan| Some(plan.returning.as_ref()?.columns.clone()));
        let targets =
            plans.into_iter().map(|ModifyPlan { table, set, triggers, .. }| Target { table, set, triggers });
        let client = RemoteWrite::new(statement, targets.collect(), remote, cx.model(), cx.probe)?;
        // The transaction's first write also costs START and COMMIT.
        if !std::mem::replace(&mut cx.session.txn.has_written_remotely, true) {
            cx.tally.add(Count::RoundTrips, 2);
        }
        Ok(Self { client, columns, running: None })
    }

    pub(super) fn run(&mut self, cx: &mut Cx<'_>, cursors: &mut Cursors) -> Run<u64> {
        loop {
            if let Some(machine) = &mut self.running {
                let count = machine.run(cx, cursors)?;
                let position = cx.session.position;
                let rows = match cx
                    .session
                    .replies
                    .pop_if(|it| it.0 == position && matches!(it.1, Reply::Rows(_)))
                {
                    Some((_, Reply::Rows(result))) => result.rows,
                    _ => Vec::new(),
                };
                cx.close_portal(PortalId::STATEMENT);
                self.client.receive(rows, count);
            }
            let statement = self.client.next_statement(&mut Env::new(cx))?;
            cx.tally.add(Count::RoundTrips, self.client.take_round_trips());
            let Some(statement) = statement else { break };
            // The write's own table locks are stronger than any that this statement takes, so it does not wait here.
            self.running = cx.atomically(|cx| open(cx, &statement, cursors))?;
        }
        let (rows, count) = self.client.take_result();
        if let Some(columns) = self.columns.clone() {
            cx.reply(Reply::Rows(ResultSet { columns, rows }));
        }
        Ok(count)
    }
}

/// Starts one of the client's statements as the next command of the transaction.
fn open(cx: &mut Cx<'_>, statement: &Statement, cursors: &mut Cursors) -> Run<Option<Machine>> {
    cx.session.txn.command_counter_increment();
    match statement {
        Statement::Fetch { cursor, count, discard } => {
            return Ok(Some(cursors.fetch(cursor, *count, *discard)?));
        }
        Statement::Close(name) => cursors.close(cx, name.as_deref())?,
        _ => {
            let snapshot = get_transaction_snapshot(cx);
            match (plan_statement(cx, statement, &Frame::default())?, statement) {
                (Some(Plan::Select(plan)), Statement::Declare { cursor, .. }) => {
                    cursors.declare(cx, cursor, plan, snapshot, Some(false))?
                }
                (Some(Plan::Modify(plan)), _) => {
                    // The table's triggers count as the near end's.
                    let plan = ModifyPlan { triggers: None, ..Arc::unwrap_or_clone(plan) };
                    return Ok(Some(Machine::Modify(ModifyTable::new(cx, plan.into(), snapshot).into())));
                }
                _ => unreachable!("the client sends only cursors and writes"),
            }
        }
    }
    Ok(None)
}
