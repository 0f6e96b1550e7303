//! What the planner makes of a WHERE clause before it looks at any index.

use heapsim_scenario::{ColumnSet, CompareOp, Nested, Scalar, SortKey, SqlError, SqlResult, Type};
use heapsim_storage::{Cx, Table};

use crate::exec::Env;

/// A WHERE clause, taken apart.
#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct Quals {
    /// Whether PostgreSQL's planner would see, without reading anything, that no row can pass.
    pub(crate) is_never_true: bool,
    /// The conjuncts that are the same for every row.
    pub(crate) one_time: Vec<Scalar>,
    pub(crate) conjuncts: Vec<Scalar>,
}

/// Where PostgreSQL puts a condition among a scan's: cheapest first, and equalities last among equals.
pub(super) fn test_rank(conjunct: &Scalar) -> (usize, bool) {
    /// In halves of an operator's cost. A list is expected to be half read, and a long one is hashed.
    fn cost(scalar: &Scalar) -> usize {
        let own = match scalar {
            Scalar::AnyOf { values, .. } if values.len() < 9 => values.len(),
            Scalar::AnyOf { .. } => 4,
            Scalar::Compare { .. } | Scalar::Call { .. } | Scalar::Contains(..) => 2,
            _ => 0,
        };
        own + scalar.children().map(cost).sum::<usize>()
    }
    (cost(conjunct), matches!(conjunct, Scalar::Compare { op: CompareOp::Eq, .. }))
}

/// A conjunct as `operand = constant`, with the type in whose order they are compared.
pub(super) fn as_equality(conjunct: &Scalar) -> Option<(&Scalar, Type, &Scalar)> {
    let Scalar::Compare { op: CompareOp::Eq, ty, left, right } = conjunct else { return None };
    match (&**left, &**right) {
        (operand, constant @ Scalar::Const(..)) | (constant @ Scalar::Const(..), operand) => {
            Some((operand, *ty, constant))
        }
        _ => None,
    }
}

/// Whether every row that passes `conjuncts` has the same value of `operand`.
pub(super) fn is_fixed(conjuncts: &[Scalar], operand: &Scalar) -> bool {
    conjuncts.iter().filter_map(as_equality).any(|(fixed, ..)| fixed.is_same_as(operand))
}

/// The truth of a conjunct, if it is a constant or follows from a column's being `NOT NULL`.
fn known_truth(conjunct: &Scalar, table: Option<&Table>) -> Option<bool> {
    match conjunct {
        Scalar::Const(value, _) => Some(value.is_true()),
        Scalar::IsNull { operand, negated } => {
            let Scalar::Column(at, _) = **operand else { return None };
            table?.columns.get(at).is_none_or(|column| column.not_null).then_some(*negated)
        }
        Scalar::Or(arms) if arms.iter().any(|arm| known_truth(arm, table) == Some(true)) => Some(true),
        Scalar::Or(arms) => arms.iter().all(|arm| known_truth(arm, table) == Some(false)).then_some(false),
        _ => None,
    }
}

/// `a = 1`, if `conjunct` is `a = b` and `conjuncts` have `b = 1`.
fn implied_equality(conjuncts: &[Scalar], conjunct: &Scalar) -> Option<Scalar> {
    let Scalar::Compare { op: CompareOp::Eq, ty, left, right } = conjunct else { return None };
    if as_equality(conjunct).is_some() || left == right || !conjunct.is_pure() {
        return None;
    }
    conjuncts.iter().filter_map(as_equality).find_map(|(fixed, fixed_ty, constant)| {
        let other = if fixed == &**left { right } else { (fixed == &**right).then_some(left)? };
        let right = Box::new(constant.clone());
        (fixed_ty == *ty).then(|| Scalar::Compare { op: CompareOp::Eq, ty: *ty, left: other.clone(), right })
    })
}

fn has_rival_constants(conjuncts: &[Scalar]) -> bool {
    let equalities = || conjuncts.iter().filter_map(as_equality);
    equalities().enumerate().any(|(at, (operand, ty, constant))| {
        equalities().skip(at + 1).any(|(other, _, rival)| match (constant, rival) {
            (Scalar::Const(a, _), Scalar::Const(b, _)) => operand == other && ty.compare(a, b).is_ne(),
            _ => false,
        })
    })
}

impl Quals {
    /// Takes apart a condition on the rows of `table`, or of some functions.
    pub(crate) fn new(filter: Option<Scalar>, table: Option<&Table>) -> SqlResult<Self> {
        let mut conjuncts = match filter {
            Some(Scalar::And(conjuncts)) => conjuncts,
            other => other.into_iter().collect(),
        };
        if table.is_some() && conjuncts.len() > ColumnSet::CAPACITY {
            return Err(SqlError::unsupported(format!("more than {} conditions", ColumnSet::CAPACITY)));
        }
        conjuncts.retain(|conjunct| known_truth(conjunct, table) != Some(true));
        while let Some((at, equality)) =
            conjuncts.iter().enumerate().find_map(|(at, it)| Some((at, implied_equality(&conjuncts, it)?)))
        {
            conjuncts[at] = equality;
        }
        let is_never_true = conjuncts.iter().any(|conjunct| known_truth(conjunct, table) == Some(false))
            || has_rival_constants(&conjuncts);
        let is_one_time = |it: &mut Scalar| !is_never_true && it.is_pseudoconstant();
        let one_time = conjuncts.extract_if(.., is_one_time).collect();
        Ok(Self { is_never_true, one_time, conjuncts })
    }

    /// `ExecIndexEvalRuntimeKeys`: puts its value in place of each stable expression that an index key is compared
    /// with, and returns those constants with the expressions.
    pub(super) fn evaluate_runtime_keys(
        &mut self,
        cx: &mut Cx<'_>,
        table: &Table,
    ) -> SqlResult<Vec<(Scalar, Scalar)>> {
        let is_key =
            |it: &Scalar| table.indexes.iter().flat_map(|index| index.keys()).any(|key| key.value == *it);
        let mut replaced = Vec::new();
        for conjunct in self.conjuncts.iter_mut().filter(|it| !self.is_never_true && !it.is_pure()) {
            let Scalar::Compare { left, right, .. } = conjunct else { continue };
            let (key, bound) = if is_key(left) { (left, right) } else { (right, left) };
            // A subquery that locks rows may have to wait, which it can do only in the filter.
            let locks = |it: &Scalar| matches!(it, Scalar::Nested { callee, .. } if matches!(&**callee, Nested::Subquery(_, it) if it.query.locking.is_some()));
            if is_key(key) && bound.is_pseudoconstant() && !bound.any(&locks) {
                let constant = Scalar::Const(bound.eval(&[], &mut Env::new(cx))?, bound.ty());
                replaced.push((constant.clone(), std::mem::replace(&mut **bound, constant)));
            }
        }
        Ok(replaced)
    }

    /// `order` without the keys that are repeated, or the same for every row that passes.
    pub(crate) fn without_redundant_keys(&self, order: &[SortKey]) -> Vec<SortKey> {
        let decides = |(at, key): &(usize, &SortKey)| {
            !key.value.is_pseudoconstant()
                && !is_fixed(&self.conjuncts, &key.value)
                && !order[..*at].iter().any(|earlier| earlier.value.is_same_as(&key.value))
        };
        order.iter().enumerate().filter(decides).map(|(_, key)| key.clone()).collect()
    }
}
