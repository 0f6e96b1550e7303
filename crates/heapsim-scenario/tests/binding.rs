//! What binding promises to its callers beyond the answers that PostgreSQL would give.

use heapsim_scenario::*;

fn select(sql: &str) -> Select {
    let script = heapsim_sql::read_script(sql).unwrap();
    let [ScriptItem::Query(query)] = &script.items[..] else { panic!("not one query: {sql}") };
    let [Statement::Select(select)] = &query.statements[..] else { panic!("not a SELECT: {sql}") };
    (**select).clone()
}

fn expr(sql: &str) -> Expr {
    let Some(SelectItem::Expr(expr, _)) = select(&format!("SELECT {sql}")).items.pop() else {
        panic!("{sql}")
    };
    expr
}

/// Calls `test` with the scope of a table `t (i int, v varchar(3), ts timestamp)`.
fn with_table<T>(test: impl FnOnce(Scope<'_>) -> T) -> T {
    let columns =
        [("i", Type::Int4), ("v", Type::Varchar(Some(3))), ("ts", Type::Timestamp), ("ctid", Type::Tid)];
    let columns = columns.map(|(name, ty)| ScopeColumn { name: name.into(), ty, system: name == "ctid" });
    test(Scope::of(&[("t", &columns)]))
}

fn bind(sql: &str) -> SqlResult<Scalar> {
    with_table(|scope| scope.bind(&expr(sql), "WHERE"))
}

fn assign(sql: &str, ty: Type) -> SqlResult<Scalar> {
    with_table(|scope| scope.bind_assignment(&expr(sql), "c", ty, "UPDATE"))
}

#[test]
fn a_column_assigned_without_change_stays_a_column() {
    assert_eq!(assign("i", Type::Int4), Ok(Scalar::Column(0, Type::Int4)));
    assert_eq!(assign("v", Type::Text), Ok(Scalar::Column(1, Type::Text)));
}

#[test]
fn assignment_applies_modifiers_and_refuses_loss() {
    let message = |sql, ty| assign(sql, ty).unwrap_err().message.clone();
    assert_eq!(assign("12", Type::Char(Some(3))), Ok(Scalar::Const(Value::text("12 "), Type::Char(Some(3)))));
    assert_eq!(message("'abc'", Type::Varchar(Some(2))), "value too long for type character varying(2)");
    assert_eq!(message("40000", Type::Int2), "smallint out of range");
    assert_eq!(
        message("v", Type::Int4),
        "column \"c\" is of type integer but expression is of type character varying"
    );
}

#[test]
fn inserted_literals_take_the_type_of_their_target() {
    let targets = [("a", Type::Int2), ("b", Type::Int4Array)];
    let bound = Scope::default().bind_select(&select("SELECT '1', NULL, 'x'"), &targets).unwrap();
    let types: Vec<_> = bound.projection.values.iter().map(Scalar::ty).collect();
    assert_eq!(types, [Type::Int2, Type::Int4Array, Type::Text]);
}

#[test]
fn conditions_take_the_forms_that_indexes_match() {
    let condition = bind("NOT i < 1 + 1 AND (v BETWEEN 'a' AND 'b' AND i IN (1, 2)) AND ts < now()").unwrap();
    let is_column = |scalar: &Scalar| matches!(scalar, Scalar::Column(..));
    assert_eq!(condition.conjuncts().len(), 5);
    assert!(condition.conjuncts().iter().all(|conjunct| match conjunct {
        Scalar::Compare { left: operand, .. } | Scalar::AnyOf { operand, .. } => is_column(operand),
        _ => false,
    }));
}

#[test]
fn only_immutable_expressions_may_be_indexed() {
    for sql in ["i % 10", "lower(v) || i", "ts > '2020-01-01'"] {
        assert!(bind(sql).unwrap().is_immutable(), "{sql}");
    }
    for sql in ["ts::text", "ts::timestamptz", "concat(v)", "txid_current()", "pg_column_size(v)"] {
        assert!(!bind(sql).unwrap().is_immutable(), "{sql}");
    }
}

#[test]
fn relations_reach_the_environment_by_their_catalog_names() {
    for sql in ["pg_relation_size('public.T')", "get_raw_page('\"t\"', 0)"] {
        let Ok(Scalar::System { args, .. }) = bind(sql) else { panic!("{sql}") };
        assert_eq!(args[0], Scalar::Const(Value::text("t"), Type::Regclass));
    }
}

#[test]
fn inputs_leave_out_the_filter_and_the_row_number() {
    let inputs = |sql| with_table(|scope| scope.bind_select(&select(sql), &[])).unwrap().inputs();
    assert_eq!(inputs("SELECT row_number() OVER () FROM t WHERE i > 0"), ColumnSet::EMPTY);
    assert_eq!(inputs("SELECT row_number() OVER (), v FROM t ORDER BY ctid"), ColumnSet::from_iter([1, 3]));
    assert_eq!(
        inputs("SELECT count(*) FILTER (WHERE i > 0) FROM t GROUP BY ts"),
        ColumnSet::from_iter([0, 2])
    );
}

#[test]
fn a_lone_series_moves_into_from() {
    let moved = |sql| select(sql).with_series_in_from().map(|select| select.to_string());
    let expected = "SELECT generate_series * 2 AS \"?column?\" FROM generate_series(1, 3)";
    assert_eq!(moved("SELECT generate_series(1, 3) * 2").as_deref(), Some(expected));
    assert_eq!(moved("SELECT generate_series(1, 3), generate_series(1, 2)"), None);
    assert_eq!(moved("SELECT generate_series(1, 3), count(*)"), None);
    assert_eq!(moved("SELECT 1"), None);
}

#[test]
fn what_postgresql_accepts_is_refused_rather_than_denied() {
    let refused = [
        "ts - ts",
        "ts + '1 day'",
        "'Jan 1 2020'::timestamp",
        "'NaN'::numeric",
        "substring(v, 'a.')",
        "(ctid::text::point)[0] / 2",
        "'{{1}}'::int[]",
        "ARRAY[1.5]",
        "repeat('x', 100000000)",
        "tableoid",
        "t",
    ];
    let is_refused = |sql: &&str| bind(sql).is_err_and(|it| it.kind == ErrorKind::Unsupported);
    assert_eq!(refused.into_iter().filter(|it| !is_refused(it)).collect::<Vec<_>>(), [""; 0]);
    // This is allowed if `i` is the primary key.
    let error =
        with_table(|scope| scope.bind_select(&select("SELECT v FROM t GROUP BY i"), &[])).unwrap_err();
    assert_eq!(error.kind, ErrorKind::Unsupported);
}

fn nested(wrap: fn(Expr) -> Expr) -> Expr {
    (0..heapsim_sql::MAX_EXPRESSION_DEPTH).fold(Expr::column("i"), |inner, _| wrap(inner))
}

#[test]
fn nested_betweens_do_not_grow_without_bound() {
    let expr = nested(|inner| {
        let (low, high) = (Box::new(Expr::int(0)), Box::new(Expr::int(1)));
        Expr::Cast(
            Box::new(Expr::Between { operand: Box::new(inner), negated: false, low, high }),
            Type::Int4,
        )
    });
    assert_eq!(with_table(|scope| scope.bind(&expr, "WHERE")).unwrap_err().kind, ErrorKind::Unsupported);
}

#[test]
fn the_deepest_expressions_fit_a_small_stack() {
    let wrappers: [fn(Expr) -> Expr; 4] = [
        |inner| inner.binary(BinaryOp::Add, Expr::int(0)),
        |inner| Expr::call("abs", vec![inner]),
        |inner| Expr::call("greatest", vec![Expr::int(0), Expr::int(0), inner]),
        |inner| Expr::Case { operand: None, arms: vec![(expr("i = 7"), inner)], otherwise: None },
    ];
    let run = move || {
        for expr in wrappers.map(nested) {
            let scalar = with_table(|scope| scope.bind(&expr, "WHERE")).unwrap().replace(&|_| None);
            assert_eq!(scalar.eval(&[Value::Int(7)], &mut NoEnvironment), Ok(Value::Int(7)));
            assert!(
                scalar.is_immutable()
                    && scalar.explain(&["i"]).contains('i')
                    && expr.to_string().contains('i')
            );
        }
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap();
}

#[test]
fn what_every_arm_of_an_or_has_is_taken_out_of_a_condition() {
    for (written, planned) in [
        ("i = 1 AND v = 'a' OR v = 'b' AND i = 1", "i = 1 AND (v = 'a' OR v = 'b')"),
        ("i = 1 AND v = 'a' OR i = 1", "i = 1"),
        ("i > 0 AND (v = 'a' AND i < 9 AND i <> 4 OR i < 9 AND v = 'a')", "i > 0 AND i < 9 AND v = 'a'"),
        ("i = 1 AND v = 'a' OR i = 2 AND v = 'b'", "i = 1 AND v = 'a' OR i = 2 AND v = 'b'"),
    ] {
        assert_eq!(
            with_table(|scope| scope.bind_condition(&expr(written), "WHERE")),
            bind(planned),
            "{written}"
        );
    }
}
