//! Expressions and types.

use heapsim_scenario::{BinaryOp, Call, CompareOp, Expr, IsTest, Literal, Type, UnaryOp};
use proptest::collection::vec;
use proptest::option::of as maybe;
use proptest::prelude::*;
use proptest::sample::select;

use super::{name, text};

pub(crate) fn ty() -> BoxedStrategy<Type> {
    use Type::*;
    let plain = vec![
        Bool,
        Int2,
        Int4,
        Int8,
        Text,
        Timestamp,
        TimestampTz,
        Int4Array,
        TextArray,
        TidArray,
        Jsonb,
        Bytea,
        Tid,
        Xid,
        Cid,
        Oid,
        Regclass,
        Point,
        Void,
    ];
    prop_oneof![
        4 => select(plain),
        1 => maybe(1..999_u32).prop_map(Varchar),
        1 => maybe(1..999_u32).prop_map(Char),
        1 => maybe((1..=1000_u16, -1000..=1000_i16)).prop_map(Numeric),
    ]
    .boxed()
}

fn literal() -> impl Strategy<Value = Literal> {
    prop_oneof![
        Just(Literal::Null),
        any::<bool>().prop_map(Literal::Bool),
        prop_oneof![-9..9_i64, any::<i64>(), Just(i64::MIN)].prop_map(Literal::Int),
        "-?([0-9]\\.[0-9]{0,2}|\\.5|1e-?3|9223372036854775809)".prop_map(Literal::Decimal),
        text().prop_map(Literal::Text),
    ]
}

fn compare_op() -> impl Strategy<Value = CompareOp> {
    use CompareOp::*;
    select(vec![Eq, Ne, Lt, Le, Gt, Ge])
}

fn binary_op() -> impl Strategy<Value = BinaryOp> {
    use BinaryOp::*;
    let others = vec![
        And,
        Or,
        DistinctFrom,
        NotDistinctFrom,
        Add,
        Subtract,
        Multiply,
        Divide,
        Modulo,
        BitAnd,
        BitOr,
        BitXor,
        ShiftLeft,
        ShiftRight,
        Concat,
        Like,
        NotLike,
        JsonField,
        JsonFieldText,
        Contains,
        ContainedBy,
        Overlaps,
    ];
    prop_oneof![5 => select(others), 1 => compare_op().prop_map(Compare)]
}

fn unary(op: UnaryOp, operand: Expr) -> Expr {
    match (op, &operand) {
        // As in PostgreSQL, the sign would become part of the number.
        (UnaryOp::Minus, Expr::Literal(Literal::Int(_) | Literal::Decimal(_))) => operand,
        _ => Expr::Unary(op, Box::new(operand)),
    }
}

fn call(inner: &BoxedStrategy<Expr>) -> impl Strategy<Value = Expr> + use<> {
    let plain =
        (select(vec!["left", "concat", "coalesce", "greatest", "substring"]), vec(inner.clone(), 1..3));
    let aggregate = (maybe((inner.clone(), any::<bool>())), maybe(inner.clone()), any::<bool>());
    prop_oneof![
        plain.prop_map(|(name, args)| Expr::call(name, args)),
        select(vec!["now", "localtimestamp"]).prop_map(|name| Expr::call(name, Vec::new())),
        aggregate.prop_map(|(argument, filter, over)| {
            let (star, distinct) = (argument.is_none(), matches!(argument, Some((_, true))));
            let args = argument.into_iter().map(|it| it.0).collect();
            Expr::Call(Box::new(Call {
                name: "count".to_owned(),
                args,
                star,
                distinct,
                filter,
                over,
                order: Vec::new(),
            }))
        }),
    ]
}

pub(crate) fn expr(depth: u32) -> BoxedStrategy<Expr> {
    let leaf = prop_oneof![
        literal().prop_map(Expr::Literal),
        (maybe(name()), name()).prop_map(|(table, name)| Expr::Column { table, name }),
    ];
    leaf.prop_recursive(depth, 12 * depth, 2, |inner| {
        let boxed = || inner.clone().prop_map(Box::new);
        let tests = select(vec![IsTest::Null, IsTest::True, IsTest::False]);
        let prefixes = select(vec![UnaryOp::Not, UnaryOp::Minus, UnaryOp::BitNot]);
        prop_oneof![
            10 => (binary_op(), boxed(), boxed()).prop_map(|(op, left, right)| Expr::Binary(op, left, right)),
            3 => (prefixes, inner.clone()).prop_map(|(op, operand)| unary(op, operand)),
            1 => (boxed(), any::<bool>(), tests)
                .prop_map(|(operand, negated, test)| Expr::Is { operand, negated, test }),
            1 => (boxed(), any::<bool>(), boxed(), boxed())
                .prop_map(|(operand, negated, low, high)| Expr::Between { operand, negated, low, high }),
            1 => (boxed(), any::<bool>(), vec(inner.clone(), 1..3))
                .prop_map(|(operand, negated, list)| Expr::In { operand, negated, list }),
            1 => (boxed(), compare_op(), boxed()).prop_map(|(operand, op, array)| Expr::Any { operand, op, array }),
            2 => (boxed(), ty()).prop_map(|(operand, ty)| Expr::Cast(operand, ty)),
            1 => (boxed(), boxed()).prop_map(|(container, index)| Expr::Subscript(container, index)),
            1 => vec(inner.clone(), 0..3).prop_map(Expr::Array),
            1 => (maybe(boxed()), vec((inner.clone(), inner.clone()), 1..3), maybe(boxed()))
                .prop_map(|(operand, arms, otherwise)| Expr::Case { operand, arms, otherwise }),
            2 => call(&inner),
        ]
    })
    .boxed()
}
