//! Forming the tuple for a new row or a new version.

use heapsim_page::{Attribute, Datum, HeapTuple, ItemPointer};
use heapsim_scenario::{ColumnSet, Scalar, SqlError, SqlResult, Value};
use smallvec::SmallVec;

use super::{Env, ModifyPlan};
use crate::context::Cx;
use crate::heap::{HeapUpdate, NewVersion, datum_of, stored_datums, view};
use crate::model::Change;
use crate::storage::PinRole;
use crate::{Fault, Table};

/// The longest value that an error's description of a row shows in full.
const MAX_SHOWN_BYTES: usize = 64;

/// The new values of the columns that an update changes.
pub(super) type Changes = SmallVec<[(usize, Value); 2]>;

/// What a statement could wrongly go by, in place of comparing each row's versions afresh.
#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Earlier {
    /// The version of the present row that it first read.
    pub(super) version: Option<ItemPointer>,
    verdict: Option<(ColumnSet, ColumnSet)>,
}

impl Cx<'_> {
    fn check_constraints(&mut self, table: &Table, tuple: &[u8]) -> SqlResult<()> {
        self.check_not_null(table, tuple)?;
        let Some(partition) = &table.partition else { return Ok(()) };
        let mut row = vec![Value::Null; table.columns.len()];
        self.read_columns(table, view(tuple), [partition.column].into_iter().collect(), &mut row)?;
        match partition.values.contains(&row[partition.column]) {
            true => Ok(()),
            false => Err(SqlError::new(format!(
                "new row for relation \"{}\" violates partition constraint",
                table.name
            ))),
        }
    }

    fn check_not_null(&mut self, table: &Table, tuple: &[u8]) -> SqlResult<()> {
        let Some(bitmap) = view(tuple).null_bitmap() else { return Ok(()) };
        let mut columns = table.columns.iter().enumerate();
        let Some((_, column)) =
            columns.find(|(at, column)| column.not_null && bitmap[at / 8] >> (at % 8) & 1 == 0)
        else {
            return Ok(());
        };
        let mut row = vec![Value::Null; table.columns.len()];
        self.read_columns(table, view(tuple), table.all_columns(), &mut row)?;
        let shown = row.iter().zip(&table.columns).map(|(value, column)| {
            let text = if value.is_null() { "null".into() } else { column.ty.format(value) };
            if text.len() > MAX_SHOWN_BYTES {
                format!("{}...", &text[..text.floor_char_boundary(MAX_SHOWN_BYTES)])
            } else {
                text
            }
        });
        let message = format!(
            "null value in column \"{}\" of relation \"{}\" violates not-null constraint",
            column.name, table.name
        );
        Err(SqlError::new(message)
            .with_detail(format!("Failing row contains ({}).", shown.collect::<Vec<_>>().join(", "))))
    }

    /// The tuple for a new row. INSERT forms it from its query's types, which know nothing of
    /// `STORAGE PLAIN`, so it always `packs` short values. COPY does not.
    pub(super) fn form_row(&mut self, table: &Table, values: &[Value], packs: bool) -> SqlResult<Vec<u8>> {
        let datums: SmallVec<[_; 8]> =
            table.columns.iter().zip(values).map(|(column, value)| datum_of(column.ty, value)).collect();
        let attributes: SmallVec<[_; 8]> =
            table.attributes.iter().map(|it| Attribute { packable: packs || it.packable, ..*it }).collect();
        let tuple = HeapTuple::form(&attributes, &datums);
        self.check_constraints(table, &tuple)?;
        Ok(tuple)
    }

    /// Applies the SET list and then the triggers to the version at `tid`, whose values are in `row`.
    pub(super) fn form_update(
        &mut self,
        plan: &ModifyPlan,
        tid: ItemPointer,
        row: &[Value],
        memory: &mut Earlier,
    ) -> SqlResult<(HeapUpdate, Changes)> {
        let table = &*plan.table;
        self.pin(PinRole::OldSlot, table.file, tid.block);
        let mut changes = Changes::new();
        // A bare column is carried over in its stored form, compressed or out of line as it may be.
        let mut carried = SmallVec::<[(usize, usize); 2]>::new();
        for (column, value) in &plan.set {
            match *value {
                Scalar::Column(source, _) if source == *column => continue,
                Scalar::Column(source, _) if source < table.columns.len() => carried.push((*column, source)),
                _ => {}
            }
            changes.push((*column, value.eval(row, &mut Env::on_row(self, table, row))?));
        }
        if let Some(assignments) = &plan.triggers {
            let mut old = vec![Value::Null; table.scope.len()];
            // Only what the body reads is fetched, since reading a long value can prune its TOAST table.
            let read = assignments.iter().flat_map(|(_, value)| value.columns().iter());
            self.read_row(table, tid, read.map(|column| column % table.columns.len()).collect(), &mut old)?;
            let mut both = [&old[..table.columns.len()], &old[..table.columns.len()]].concat();
            changes.iter().for_each(|(column, value)| both[*column] = value.clone());
            for (column, value) in assignments {
                both[*column] = value.eval(&both, &mut Env::new(self))?;
                changes.retain(|(it, _)| it != column);
                carried.retain(|(it, _)| it != column);
                changes.push((*column, both[*column].clone()));
            }
        }

        let old = self.tuple(table, tid)?;
        let mut datums = stored_datums(table, old);
        let moved: SmallVec<[(usize, Datum<'_>); 2]> =
            carried.iter().map(|&(to, from)| (to, datums[from].clone())).collect();
        changes
            .iter()
            .for_each(|(column, value)| datums[*column] = datum_of(table.columns[*column].ty, value));
        moved.into_iter().for_each(|(column, datum)| datums[column] = datum);
        let tuple = HeapTuple::form(&table.attributes, &datums);
        drop(datums);
        self.check_constraints(table, &tuple)?;
        let (modified, relevant) = self.compare_versions(plan, tid, &tuple, memory)?;
        let targets = plan.set.iter().map(|(column, _)| *column).collect();
        Ok((HeapUpdate::new(table, tid, NewVersion { tuple, targets, modified, relevant }), changes))
    }

    /// The indexed columns in which `new` differs from the version at `tid`, and those of them that count.
    fn compare_versions(
        &mut self,
        plan: &ModifyPlan,
        tid: ItemPointer,
        new: &[u8],
        earlier: &mut Earlier,
    ) -> SqlResult<(ColumnSet, ColumnSet)> {
        let (table, model, probe) = (&*plan.table, self.model(), self.probe);
        let tid = if self.has_fault(Fault::UpdateComparesFirstVersion) {
            *earlier.version.get_or_insert(tid)
        } else {
            tid
        };
        let (before, after) =
            (stored_datums(table, self.tuple(table, tid)?), stored_datums(table, view(new)));
        let modified = (table.hot_blocking | table.summarized)
            .iter()
            .filter(|&column| before[column] != after[column])
            .collect();
        drop((before, after));
        let read = &mut |columns| {
            let mut rows = [(); 2].map(|()| vec![Value::Null; table.scope.len()]);
            self.read_row(table, tid, columns, &mut rows[0])?;
            self.read_columns(table, view(new), columns, &mut rows[1]).map(|()| rows)
        };
        let mut change =
            Change { table, modified, set: &plan.set, has_triggers: plan.triggers.is_some(), probe, read };
        let verdict = (modified, model.relevant_changes(&mut change)?);
        Ok(if self.has_fault(Fault::UpdateReusesVerdict) {
            *earlier.verdict.get_or_insert(verdict)
        } else {
            verdict
        })
    }
}
