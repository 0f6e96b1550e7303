//! Drawing from sequences.

use heapsim_scenario::{SqlError, SqlResult, SystemFunction, Value};
use heapsim_storage::xact::assign_transaction_id;
use heapsim_storage::{Cx, Object, Sequence, SequenceState, no_such_relation};

/// `SEQ_LOG_VALS`: how many values a WAL record covers beyond the one that is drawn.
const LOGGED_AHEAD: u8 = 32;

pub(crate) fn find_sequence(cx: &Cx<'_>, name: &str) -> SqlResult<Sequence> {
    match cx.db.catalog.pageless(cx.id, name) {
        Some(Object::Sequence(sequence)) => Ok(sequence.clone()),
        None if cx.db.catalog.find(cx.id, name).is_none() => Err(no_such_relation(name).without_position()),
        _ => Err(SqlError::new(format!("\"{name}\" is not a sequence"))),
    }
}

pub(crate) fn state_of(cx: &Cx<'_>, sequence: &Sequence) -> SequenceState {
    let state = cx.db.counters.sequences.iter().find(|it| it.0 == sequence.oid);
    state.map_or(SequenceState { last: sequence.start, is_called: false, logged: 0 }, |it| it.1)
}

pub(crate) fn set_state(cx: &mut Cx<'_>, sequence: &Sequence, state: SequenceState) {
    match cx.db.counters.sequences.iter_mut().find(|it| it.0 == sequence.oid) {
        Some(it) => it.1 = state,
        None => cx.db.counters.sequences.push((sequence.oid, state)),
    }
}

/// Stores a state that is to be logged if it has no values left that are. The record needs an xid.
fn advance(cx: &mut Cx<'_>, sequence: &Sequence, state: SequenceState, is_logged: bool) {
    if is_logged && sequence.owner.is_none() {
        assign_transaction_id(cx, 1);
    }
    set_state(cx, sequence, state);
    if state.is_called {
        cx.session.locals.sequence_values.retain(|it| it.0 != sequence.oid);
        cx.session.locals.sequence_values.push((sequence.oid, state.last));
    }
}

/// `nextval_internal`
fn nextval(cx: &mut Cx<'_>, sequence: &Sequence) -> SqlResult<i64> {
    let (state, &Sequence { ref name, increment, min, max, .. }) = (state_of(cx, sequence), sequence);
    let last = match state.last.checked_add(increment).filter(|it| (min..=max).contains(it)) {
        _ if !state.is_called => state.last,
        Some(next) => next,
        None if sequence.cycle => {
            if increment > 0 {
                min
            } else {
                max
            }
        }
        None => {
            let (end, limit) = if increment > 0 { ("maximum", max) } else { ("minimum", min) };
            return Err(SqlError::new(format!(
                "nextval: reached {end} value of sequence \"{name}\" ({limit})"
            )));
        }
    };
    let logged = state.logged.checked_sub(1);
    advance(
        cx,
        sequence,
        SequenceState { last, is_called: true, logged: logged.unwrap_or(LOGGED_AHEAD) },
        logged.is_none(),
    );
    Ok(last)
}

pub(crate) fn call_sequence_function(
    cx: &mut Cx<'_>,
    function: SystemFunction,
    args: &[Value],
) -> SqlResult<i64> {
    let Some(name) = args.first().and_then(Value::as_text) else {
        let last = cx.session.locals.sequence_values.last();
        return last
            .map(|it| it.1)
            .ok_or_else(|| SqlError::new("lastval is not yet defined in this session"));
    };
    let sequence = find_sequence(cx, name)?;
    match (function, args) {
        (SystemFunction::Nextval, _) => nextval(cx, &sequence),
        (_, &[_, Value::Int(last), ref is_called @ ..]) => {
            let Sequence { min, max, .. } = sequence;
            if !(min..=max).contains(&last) {
                return Err(SqlError::new(format!(
                    "setval: value {last} is out of bounds for sequence \"{name}\" ({min}..{max})"
                )));
            }
            advance(
                cx,
                &sequence,
                SequenceState { last, is_called: is_called.iter().all(Value::is_true), logged: 0 },
                true,
            );
            Ok(last)
        }
        _ => {
            let current = cx.session.locals.sequence_values.iter().find(|it| it.0 == sequence.oid);
            current.map(|it| it.1).ok_or_else(|| {
                SqlError::new(format!("currval of sequence \"{name}\" is not yet defined in this session"))
            })
        }
    }
}
