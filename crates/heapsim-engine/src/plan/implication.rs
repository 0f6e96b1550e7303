//! Proving that one condition follows from others, or contradicts them, as far as partial indexes and partitions need.

use heapsim_scenario::{CompareOp, Scalar, Type, Value};
use heapsim_storage::access::KeyTest;

use super::key_test::as_test;

/// Whether every row that passes all of `given` passes `wanted`.
pub(crate) fn implies(given: &[Scalar], wanted: &Scalar) -> bool {
    given.iter().any(|one| one_implies(one, wanted))
        || match wanted {
            Scalar::And(parts) => parts.iter().all(|part| implies(given, part)),
            Scalar::Or(arms) => arms.iter().any(|arm| implies(given, arm)),
            _ => false,
        }
}

fn one_implies(given: &Scalar, wanted: &Scalar) -> bool {
    if given == wanted {
        return true;
    }
    if let Scalar::Or(arms) = given {
        return arms.iter().all(|arm| implies(arm.conjuncts(), wanted));
    }
    as_test(given).zip(as_test(wanted)).is_some_and(|((operand, ty, test), (other, _, other_test))| {
        operand == other && test_implies(ty, &test, &other_test)
    })
}

/// Whether every value that passes `given` passes `wanted`. Values are taken to be dense, as PostgreSQL
/// takes them: `> 1` does not imply `>= 2`.
fn test_implies(ty: Type, given: &KeyTest, wanted: &KeyTest) -> bool {
    use CompareOp::{Eq, Ge, Gt, Le, Lt, Ne};
    let passes = |value: &Value| match wanted {
        KeyTest::Compare(op, bound) => op.accepts(ty.compare(value, bound)),
        KeyTest::AnyOf(values) => values.iter().any(|it| ty.compare(value, it).is_eq()),
        KeyTest::IsNull => false,
        KeyTest::IsNotNull => true,
    };
    match (given, wanted) {
        (KeyTest::Compare(Eq, value), _) => passes(value),
        (KeyTest::AnyOf(values), _) => values.iter().all(passes),
        (KeyTest::Compare(..), KeyTest::IsNotNull) => true,
        (KeyTest::Compare(op, value), KeyTest::Compare(wanted_op, bound)) => {
            let order = ty.compare(value, bound);
            match (op, wanted_op) {
                (Lt, Lt | Le | Ne) | (Le, Le) => order.is_le(),
                (Le, Lt | Ne) => order.is_lt(),
                (Gt, Gt | Ge | Ne) | (Ge, Ge) => order.is_ge(),
                (Ge, Gt | Ne) => order.is_gt(),
                (Ne, Ne) => order.is_eq(),
                _ => false,
            }
        }
        _ => given == wanted,
    }
}

/// `predicate_refuted_by`: whether no row that passes all of `given` passes `refuted`.
pub(super) fn refutes(given: &[Scalar], refuted: &Scalar) -> bool {
    match refuted {
        Scalar::And(parts) => parts.iter().any(|part| refutes(given, part)),
        Scalar::Or(arms) => arms.iter().all(|arm| refutes(given, arm)),
        _ => given.iter().any(|one| one_refutes(one, refuted)),
    }
}

fn one_refutes(given: &Scalar, refuted: &Scalar) -> bool {
    if let Scalar::Or(arms) = given {
        return arms.iter().all(|arm| refutes(arm.conjuncts(), refuted));
    }
    as_test(given).zip(as_test(refuted)).is_some_and(|((operand, ty, test), (other, _, other_test))| {
        let follows = |wanted| test_implies(ty, &test, &wanted);
        operand == other
            && match other_test {
                KeyTest::IsNull => follows(KeyTest::IsNotNull),
                _ if test == KeyTest::IsNull => true,
                KeyTest::IsNotNull => false,
                KeyTest::Compare(op, value) => follows(KeyTest::Compare(op.negated(), value)),
                KeyTest::AnyOf(values) => {
                    values.iter().all(|it| follows(KeyTest::Compare(CompareOp::Ne, it.clone())))
                }
            }
    })
}
