//! Statements of every kind that can be printed.

use heapsim_scenario::*;
use proptest::collection::vec;
use proptest::option::of as maybe;
use proptest::prelude::*;
use proptest::sample::select as one_of;

use super::expr::ty;
use super::{name, text};

fn expr() -> BoxedStrategy<Expr> {
    super::expr::expr(2)
}

fn flag() -> impl Strategy<Value = bool> {
    any::<bool>()
}

fn names() -> impl Strategy<Value = Vec<Name>> {
    vec(name(), 1..3)
}

fn table() -> impl Strategy<Value = TableRef> {
    (name(), maybe(name())).prop_map(|(name, alias)| TableRef { name, alias })
}

fn items() -> impl Strategy<Value = Vec<SelectItem>> {
    let labelled = (expr(), maybe(name())).prop_map(|(expr, alias)| SelectItem::Expr(expr, alias));
    vec(prop_oneof![maybe(name()).prop_map(SelectItem::Star), labelled], 0..3)
}

fn ordered() -> impl Strategy<Value = Ordered> {
    (expr(), flag(), flag()).prop_map(|(expr, descending, nulls_first)| Ordered {
        expr,
        descending,
        nulls_first,
    })
}

fn value() -> impl Strategy<Value = Expr> {
    prop_oneof![4 => expr(), 1 => Just(Expr::Default)]
}

fn assignments() -> impl Strategy<Value = Vec<Assignment>> {
    vec((name(), value()).prop_map(|(column, value)| Assignment { column, value }), 1..3)
}

fn select() -> BoxedStrategy<Box<Select>> {
    use {RowLockMode::*, WaitPolicy::*};
    let function =
        (one_of(vec!["generate_series", "bt_metap"]), vec(expr(), 0..3), maybe((name(), vec(name(), 0..3))))
            .prop_map(|(name, args, alias)| {
                let (alias, columns) = alias.unzip();
                FunctionRef { name: name.to_owned(), args, alias, columns: columns.unwrap_or_default() }
            });
    let source =
        prop_oneof![table().prop_map(Source::Table), vec(function, 1..3).prop_map(Source::Functions)];
    let locking = (one_of(vec![KeyShare, Share, NoKeyUpdate, Update]), one_of(vec![Block, Skip, Error]));
    let head = (flag(), items(), maybe(source), maybe(expr()), vec(expr(), 0..2), maybe(expr()));
    let tail = (vec(ordered(), 0..3), maybe(expr()), maybe(expr()), maybe(locking));
    (head, tail)
        .prop_map(
            |((distinct, items, from, filter, group_by, having), (order_by, limit, offset, locking))| {
                let distinct = distinct && !items.is_empty();
                Box::new(Select {
                    with: Vec::new(),
                    distinct,
                    items,
                    from,
                    filter,
                    group_by,
                    having,
                    order_by,
                    limit,
                    offset,
                    locking,
                })
            },
        )
        .boxed()
}

fn insert() -> impl Strategy<Value = Statement> {
    let source = prop_oneof![
        (vec(name(), 0..3), vec(vec(value(), 1..3), 1..3).prop_map(InsertSource::Values)),
        (vec(name(), 0..3), select().prop_map(InsertSource::Select)),
        Just((Vec::new(), InsertSource::Values(vec![Vec::new()]))),
    ];
    let target = prop_oneof![
        (vec(expr(), 1..3), maybe(expr()))
            .prop_map(|(keys, predicate)| ConflictTarget::Keys(keys, predicate)),
        name().prop_map(ConflictTarget::Constraint),
    ];
    let on_conflict =
        prop_oneof![(target, maybe((assignments(), maybe(expr())))), Just((ConflictTarget::Any, None)),]
            .prop_map(|(target, update)| {
                let (assignments, filter) = update.unwrap_or_default();
                OnConflict { target, assignments, filter }
            });
    (table(), source, maybe(on_conflict), items()).prop_map(
        |(table, (columns, source), on_conflict, returning)| {
            Statement::Insert(Box::new(Insert { table, columns, source, on_conflict, returning }))
        },
    )
}

fn explainable() -> BoxedStrategy<Statement> {
    prop_oneof![
        select().prop_map(Statement::Select),
        insert(),
        (table(), assignments(), maybe(expr()), items()).prop_map(
            |(table, assignments, filter, returning)| {
                Statement::Update(Box::new(Update { table, assignments, filter, returning }))
            }
        ),
        (table(), maybe(expr()), items()).prop_map(|(table, filter, returning)| Statement::Delete(Box::new(
            Delete { table, filter, returning }
        ))),
        (name(), select(), proptest::option::of(flag()))
            .prop_map(|(cursor, query, scroll)| Statement::Declare { cursor, query, scroll }),
    ]
    .boxed()
}

fn index_cleanup() -> impl Strategy<Value = Option<IndexCleanup>> {
    maybe(one_of(vec![IndexCleanup::Auto, IndexCleanup::On, IndexCleanup::Off]))
}

fn set() -> impl Strategy<Value = Statement> {
    one_of(Parameter::ALL).prop_flat_map(|parameter| {
        let values = match parameter.kind() {
            ParameterKind::Bool | ParameterKind::Isolation => 0..=1,
            ParameterKind::Int(min, max) => min..=max,
            ParameterKind::Level => 0..=ParameterKind::LEVELS.len() as i64 - 1,
            ParameterKind::Millis(min) => min..=i32::MAX.into(),
        };
        (maybe(values), flag()).prop_map(move |(value, local)| Statement::Set { parameter, value, local })
    })
}

fn utility() -> impl Strategy<Value = Statement> {
    use {LockMode::*, Statement as S};
    let isolation = || one_of(vec![Isolation::ReadCommitted, Isolation::RepeatableRead]);
    let modes = vec![
        AccessShare,
        RowShare,
        RowExclusive,
        ShareUpdateExclusive,
        Share,
        ShareRowExclusive,
        Exclusive,
        AccessExclusive,
    ];
    let vacuum = (vec(name(), 0..3), any::<[bool; 4]>(), index_cleanup(), maybe(flag())).prop_map(
        |(tables, [freeze, disable_page_skipping, skip_locked, skip_toast], index_cleanup, truncate)| {
            Vacuum {
                tables,
                freeze,
                disable_page_skipping,
                skip_locked,
                skip_toast,
                index_cleanup,
                truncate,
                ..Vacuum::default()
            }
        },
    );
    prop_oneof![
        vacuum.prop_map(S::Vacuum),
        set(),
        (name(), maybe(1..99_u64), flag()).prop_map(|(cursor, count, discard)| S::Fetch {
            cursor,
            count,
            discard
        }),
        maybe(name()).prop_map(S::Close),
        maybe(isolation()).prop_map(S::Begin),
        isolation().prop_map(S::SetTransaction),
        one_of(vec![S::Commit, S::Rollback, S::ResetAll, S::Inert("SET work_mem = '4MB'".to_owned())]),
        (name(), maybe(any::<u32>()), flag(), 0..10_usize).prop_map(|(name, block, on, at)| {
            use heapsim_scenario::ServerCall::*;
            S::Server(
                [
                    Checkpoint,
                    FlushWal,
                    WritePages(name.clone(), block),
                    WriteMap(name),
                    FullPageWrites(on),
                    Crash,
                    UseStandby,
                    Replay,
                    Feedback(on),
                    CreateSlot,
                ][at]
                    .clone(),
            )
        }),
        name().prop_map(S::Savepoint),
        name().prop_map(S::Release),
        name().prop_map(S::RollbackTo),
        (names(), one_of(modes), flag()).prop_map(|(tables, mode, nowait)| S::Lock { tables, mode, nowait }),
    ]
}

fn storage() -> impl Strategy<Value = Storage> {
    one_of(vec![Storage::Plain, Storage::External, Storage::Extended, Storage::Main])
}

fn column() -> impl Strategy<Value = ColumnDef> {
    (name(), ty(), flag(), maybe(expr()), maybe(storage())).prop_map(
        |(name, ty, not_null, default, storage)| ColumnDef {
            name,
            ty,
            not_null,
            default,
            storage,
            counter: None,
        },
    )
}

fn key() -> impl Strategy<Value = KeyConstraint> {
    (maybe(name()), flag(), names(), vec(name(), 0..2))
        .prop_map(|(name, primary, columns, include)| KeyConstraint { name, primary, columns, include })
}

fn table_options() -> impl Strategy<Value = TableOptions> {
    (maybe(10..=100_u8), maybe(flag()), index_cleanup(), maybe(flag()), maybe(flag())).prop_map(
        |(fillfactor, autovacuum_enabled, vacuum_index_cleanup, vacuum_truncate, user_catalog_table)| {
            TableOptions {
                user_catalog_table,
                fillfactor,
                autovacuum_enabled,
                vacuum_index_cleanup,
                vacuum_truncate,
            }
        },
    )
}

fn create_index() -> impl Strategy<Value = Statement> {
    use IndexMethod::*;
    let none = IndexOptions::default();
    let method = prop_oneof![
        (maybe(10..=100_u8), maybe(flag())).prop_map(move |(fillfactor, deduplicate_items)| (
            Btree,
            IndexOptions { fillfactor, deduplicate_items, ..none }
        )),
        maybe(flag()).prop_map(move |fastupdate| (Gin, IndexOptions { fastupdate, ..none })),
        maybe(1..=131_072_u32)
            .prop_map(move |pages_per_range| (Brin, IndexOptions { pages_per_range, ..none })),
        (one_of(vec![Hash, Gist]), Just(none)),
    ];
    (
        maybe(name()),
        name(),
        any::<[bool; 3]>(),
        method,
        vec(ordered(), 1..3),
        vec(name(), 0..2),
        maybe(expr()),
    )
        .prop_map(
            |(
                name,
                table,
                [if_not_exists, unique, concurrently],
                (method, options),
                keys,
                include,
                predicate,
            )| {
                let if_not_exists = if_not_exists && name.is_some();
                Statement::CreateIndex(Box::new(CreateIndex {
                    name,
                    if_not_exists,
                    table,
                    unique,
                    concurrently,
                    method,
                    keys,
                    include,
                    options,
                    predicate,
                }))
            },
        )
}

fn definition() -> impl Strategy<Value = Statement> {
    use {Extension::*, Statement as S};
    let action = prop_oneof![
        table_options()
            .prop_filter("no options", |it| *it != TableOptions::default())
            .prop_map(AlterTable::SetOptions),
        (name(), storage()).prop_map(|(column, storage)| AlterTable::SetStorage(column, storage)),
        column().prop_map(AlterTable::AddColumn),
        key().prop_map(AlterTable::AddKey),
    ];
    let kinds = one_of(vec![ObjectKind::Table, ObjectKind::Index, ObjectKind::Function]);
    prop_oneof![
        (name(), flag(), vec(column(), 0..3), vec(key(), 0..3), table_options()).prop_map(
            |(name, if_not_exists, columns, keys, options)| {
                S::CreateTable(Box::new(CreateTable {
                    name,
                    if_not_exists,
                    columns,
                    keys,
                    options,
                    ..CreateTable::default()
                }))
            }
        ),
        create_index(),
        (name(), vec(action, 1..3)).prop_map(|(table, actions)| S::AlterTable { table, actions }),
        names().prop_map(S::Truncate),
        (kinds, names(), flag(), flag()).prop_map(|(kind, names, if_exists, cascade)| S::Drop {
            kind,
            names,
            if_exists,
            cascade
        }),
        (name(), flag(), vec((name(), name()), 1..3)).prop_map(|(name, or_replace, columns)| {
            // Any other name in a trigger may be a variable, which makes it a general routine.
            let copy = |(column, name)| Assignment {
                column,
                value: Expr::Column { table: Some("new".into()), name },
            };
            let assignments = columns.into_iter().map(copy).collect();
            S::CreateFunction(Box::new(TriggerFunction { name, or_replace, assignments }))
        }),
        (name(), name(), name()).prop_map(|(name, table, function)| S::CreateTrigger {
            name,
            table,
            function
        }),
        (one_of(vec![Amcheck, BtreeGist, Pageinspect, PgVisibility]), flag())
            .prop_map(|(extension, if_not_exists)| S::CreateExtension { extension, if_not_exists }),
    ]
}

/// Any statement but `COPY`, which only a script can hold.
pub(crate) fn statement() -> BoxedStrategy<Statement> {
    let explain = explainable().prop_map(|inner| Statement::Explain(Box::new(inner)));
    prop_oneof![4 => explainable(), 1 => explain, 3 => utility(), 4 => definition()].boxed()
}

pub(crate) fn copy() -> impl Strategy<Value = Statement> {
    (name(), vec(name(), 0..3), flag(), vec(vec(maybe(text()), 1..4), 0..3)).prop_map(
        |(table, columns, freeze, rows)| Statement::Copy(Box::new(CopyFrom { table, columns, freeze, rows })),
    )
}
