//! The functions that ask about the session or the transaction, or act on them.

use heapsim_scenario::{
    AdvisoryAction, AdvisoryCall, Isolation, LockMode, Parameter, ParameterKind, Reply, SqlError, SqlResult,
    SystemFunction, Type, Value,
};
use heapsim_storage::SESSION_DEPTH;
use heapsim_storage::xact::{TBlockState, assign_transaction_id};
use heapsim_storage::{BackendId, Cx, LockTag, Request, Run};

use crate::inspect::call_inspection;
use crate::sequence::call_sequence_function;

/// The simulated clock starts at 2026-01-01, in seconds from 2000-01-01.
const CLOCK_START: i64 = 820_540_800;

/// Reads the clock, which is a second later each time.
fn tick(cx: &mut Cx<'_>) -> i64 {
    cx.db.counters.clock += 1;
    (CLOCK_START + cx.db.counters.clock) * 1_000_000
}

/// `pg_prng_seed`, which spreads a seed by SplitMix64.
fn seeded(seed: u64) -> [u64; 2] {
    [1, 2].map(|round: u64| {
        let word = seed.wrapping_add(round.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        word ^ word >> 31
    })
}

/// The next word of xoroshiro128**, so that `random()` after `setseed` gives PostgreSQL's values.
fn next_word([a, b]: &mut [u64; 2]) -> u64 {
    let (word, mixed) = (a.wrapping_mul(5).rotate_left(7).wrapping_mul(9), *a ^ *b);
    (*a, *b) = (a.rotate_left(24) ^ mixed ^ mixed << 16, mixed.rotate_left(37));
    word
}

/// A session that has not called `setseed` is seeded with its number.
fn random(cx: &mut Cx<'_>, args: &[Value]) -> SqlResult<Value> {
    let state = cx.session.locals.random.get_or_insert(seeded(cx.id.0.into()));
    let [Value::Int(low), Value::Int(high)] = *args else {
        return Ok(((next_word(state) >> 12) as f64 / (1_u64 << 52) as f64).into());
    };
    if low > high {
        return Err(SqlError::new("lower bound must be less than or equal to upper bound"));
    }
    let span = high.abs_diff(low);
    let draw = || if span == 0 { 0 } else { next_word(state) >> span.leading_zeros() };
    let offset = std::iter::repeat_with(draw).find(|it| *it <= span).expect("it never ends");
    Ok(Value::Int(low.wrapping_add_unsigned(offset)))
}

fn random_uuid(cx: &mut Cx<'_>) -> Value {
    cx.session.locals.uuids += 1;
    let mut bytes = seeded(cx.session.locals.uuids << 8 | u64::from(cx.id.0)).map(u64::to_be_bytes).concat();
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
    Value::Bytes(bytes.into())
}

/// `ReadNextFullTransactionId`, or the transaction's own, as `age` counts from.
fn stable_latest_xid(cx: &Cx<'_>) -> u32 {
    cx.proc().xids.first().map_or(cx.db.log.next().xid().0, |it| it.0)
}

fn advisory(cx: &mut Cx<'_>, call: AdvisoryCall, args: &[Value]) -> Run<Value> {
    let key = args
        .iter()
        .filter_map(Value::as_int)
        .reduce(|high, low| high << 32 | i64::from(low as u32))
        .unwrap_or(0);
    let (tag, mode) = (
        LockTag::Advisory(key, args.len() == 2),
        if call.is_shared { LockMode::Share } else { LockMode::Exclusive },
    );
    let depth = if call.is_transactional { cx.session.txn.depth() } else { SESSION_DEPTH };
    if call.action == AdvisoryAction::Unlock {
        let held = &mut cx.session.locals.advisory_locks;
        let Some(at) = held.iter().position(|it| *it == (tag, mode)) else {
            cx.reply(Reply::Warning(format!("you don't own a lock of type {mode:?}Lock")));
            return Ok(Value::Bool(false));
        };
        held.remove(at);
        release_session_locks(cx, |it| matches!(it.tag, LockTag::Advisory(..)));
        return Ok(Value::Bool(true));
    }
    let result = match call.action {
        AdvisoryAction::Try => Value::Bool(cx.try_lock_at(tag, mode, depth)),
        _ => cx.lock_at(tag, mode, depth).map(|()| Value::text(""))?,
    };
    if !call.is_transactional && result != Value::Bool(false) {
        cx.session.locals.advisory_locks.push((tag, mode));
    }
    Ok(result)
}

/// Lets go of the session-level locks that are `doomed`, but for the advisory ones that the user still has.
pub(crate) fn release_session_locks(cx: &mut Cx<'_>, doomed: impl Fn(&Request) -> bool) {
    let kept = &cx.session.locals.advisory_locks;
    cx.db
        .locks
        .release(cx.id, |it| it.depth == SESSION_DEPTH && doomed(it) && !kept.contains(&(it.tag, it.mode)));
}

fn show_millis(millis: u32) -> String {
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "min"), (1000, "s"), (1, "ms")];
    let unit = units.into_iter().find(|(factor, _)| millis > 0 && millis.is_multiple_of(*factor));
    unit.map_or("0".into(), |(factor, name)| format!("{}{name}", millis / factor))
}

fn is_custom_setting(name: &str) -> bool {
    name.contains('.') && !name.starts_with("heapsim.")
}

/// The value of a setting, unless it is a user's own that has not been set.
pub(super) fn current_setting(cx: &Cx<'_>, name: &str, may_be_missing: bool) -> SqlResult<Value> {
    let name = name.to_ascii_lowercase();
    let isolation =
        |is_repeatable| if is_repeatable { "repeatable read" } else { "read committed" }.to_owned();
    let Some(&parameter) = Parameter::ALL.iter().find(|it| it.name() == name) else {
        return match name.as_str() {
            "block_size" => Ok(Value::text(cx.block_size().bytes().to_string())),
            "transaction_isolation" => {
                Ok(Value::text(isolation(cx.session.txn.isolation == Isolation::RepeatableRead)))
            }
            "server_version" => Ok(Value::text("18.6")),
            "server_version_num" => Ok(Value::text("180006")),
            _ if !is_custom_setting(&name) => {
                Err(SqlError::unsupported(format!("reading the setting {name}")))
            }
            _ => match cx.session.locals.custom_settings.iter().find(|it| it.0 == name) {
                Some((_, value)) => Ok(Value::text(value.as_str())),
                None if may_be_missing => Ok(Value::Null),
                None => Err(SqlError::new(format!("unrecognized configuration parameter \"{name}\""))),
            },
        };
    };
    let value = cx.session.settings.get(parameter);
    Ok(Value::text(match parameter.kind() {
        ParameterKind::Bool => if value == 0 { "off" } else { "on" }.into(),
        ParameterKind::Isolation => isolation(value != 0),
        ParameterKind::Level => ParameterKind::LEVELS[value as usize].into(),
        ParameterKind::Int(..) => value.to_string(),
        ParameterKind::Millis(_) => show_millis(value),
    }))
}

fn set_config(cx: &mut Cx<'_>, name: &str, value: &str, is_local: bool) -> SqlResult<Value> {
    let name = name.to_ascii_lowercase();
    let parameter = Parameter::ALL.iter().find(|it| it.name() == name);
    match (parameter.map(|it| (*it, it.kind())), Type::Bool.parse(value), value.parse()) {
        (Some((parameter, ParameterKind::Bool)), Ok(on), _) => {
            cx.session.settings.set(parameter, on.is_true().into(), is_local)
        }
        (Some((parameter, ParameterKind::Int(min, max))), _, Ok(number)) if (min..=max).contains(&number) => {
            cx.session.settings.set(parameter, number, is_local);
        }
        // pg_dump empties it, and then gives every name its schema.
        _ if name == "search_path" && ["", "public"].contains(&value) => return Ok(Value::text(value)),
        _ if is_custom_setting(&name) && !is_local && cx.session.txn.block != TBlockState::Explicit => {
            cx.session.locals.custom_settings.retain(|it| it.0 != name);
            cx.session.locals.custom_settings.push((name.clone(), value.into()));
        }
        _ => return Err(SqlError::unsupported(format!("this set_config of {name}"))),
    }
    current_setting(cx, &name, false)
}

/// Calls `function`. If it waits, it is called again.
pub(super) fn call_system(cx: &mut Cx<'_>, function: SystemFunction, args: &[Value]) -> Run<Value> {
    use SystemFunction::*;
    cx.tally.has_shown_a_counter |= !matches!(
        function,
        CurrentSetting | RelationSize | Advisory(_) | AdvisoryUnlockAll | Nextval | Currval | Setval | Random
    );
    let (void, number) = (Value::text(""), |at: usize| args[at].as_int().unwrap_or(0));
    let widened = |cx: &Cx<'_>, xid| Value::Int(cx.db.log.widen(xid).0.cast_signed());
    Ok(match (function, args) {
        (TxidCurrent | BrinSummarizeNewValues, _) if cx.session.is_on_standby => {
            return Err(SqlError::new("recovery is in progress").into());
        }
        (TxidCurrent, _) => {
            let xid = assign_transaction_id(cx, 1);
            widened(cx, xid)
        }
        (TxidCurrentIfAssigned, _) => cx.proc().xids.first().map_or(Value::Null, |xid| widened(cx, *xid)),
        (CurrentSnapshot, _) => {
            let snapshot = cx
                .session
                .active_snapshot
                .as_ref()
                .ok_or_else(|| SqlError::unsupported("reading the snapshot in this place"))?;
            let is_savepoint =
                |xid| cx.db.procs().any(|(_, proc)| proc.xids.iter().skip(1).any(|it| *it == xid));
            Value::text(snapshot.show(&cx.db.log, |xid| !is_savepoint(xid)))
        }
        (Age, _) if number(0) < 3 => Value::Int(i32::MAX.into()),
        (Age, _) => Value::Int(stable_latest_xid(cx).wrapping_sub(number(0) as u32).cast_signed().into()),
        (MxidAge, _) if number(0) == 0 => Value::Int(i32::MAX.into()),
        (MxidAge, _) => Value::Int(cx.db.multis.next().0.wrapping_sub(number(0) as u32).cast_signed().into()),
        (Now, _) => {
            let now = cx.session.txn.started_at.unwrap_or_else(|| tick(cx));
            Value::Int(*cx.session.txn.started_at.insert(now))
        }
        (ClockTimestamp, _) => Value::Int(tick(cx)),
        (BackendPid, _) => Value::Int(pid_of(cx.id)),
        // Counters are never behind here, and nothing happens with time.
        (Sleep | StatForceNextFlush, _) => void,
        (Random, _) => random(cx, args)?,
        (GenRandomUuid, _) => random_uuid(cx),
        (Setseed, [Value::Float(seed)]) => {
            if !(-1.0..=1.0).contains(&seed.get()) {
                return Err(SqlError::new(format!(
                    "setseed parameter {} is out of allowed range [-1,1]",
                    seed.get()
                ))
                .into());
            }
            cx.session.locals.random =
                Some(seeded(((((1_u64 << 52) - 1) as f64 * seed.get()) as i64).cast_unsigned()));
            void
        }
        (Advisory(call), _) => advisory(cx, call, args)?,
        (AdvisoryUnlockAll, _) => {
            cx.session.locals.advisory_locks.clear();
            release_session_locks(cx, |it| matches!(it.tag, LockTag::Advisory(..)));
            void
        }
        (CurrentSetting, [Value::Text(name), missing_ok @ ..]) => {
            current_setting(cx, name, missing_ok.iter().any(Value::is_true))?
        }
        (SetConfig, [Value::Text(name), Value::Text(value), is_local]) => {
            set_config(cx, name, value, is_local.is_true())?
        }
        (Nextval | Currval | Setval | Lastval, _) => Value::Int(call_sequence_function(cx, function, args)?),
        _ => call_inspection(cx, function, args)?,
    })
}

/// The process id that a backend shows.
pub(crate) fn pid_of(backend: BackendId) -> i64 {
    1000 + i64::from(backend.0)
}
