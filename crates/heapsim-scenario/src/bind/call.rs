//! Binding calls of functions, aggregates and `row_number`.

use super::coerce::{Operand, cast, converts_implicitly, is_preferred};
use super::expr::unify;
use super::series::SERIES;
use super::signature::{Signature, Target, forms, is_aggregate, is_known_function};
use super::{Allow, Binder, FIRST_AGGREGATE, ROW_NUMBER, operator};
use crate::print::commas;
use crate::{
    Aggregate, AggregateFunction, BinaryOp, Builtin, Call, Function, Position, Scalar, SqlError, SqlResult,
    StoredProperty, SystemFunction, Type, Value,
};

fn described(name: &str, operands: &[Operand<'_>]) -> String {
    format!("function {name}({})", commas(operands.iter().map(Operand::type_name)))
}

#[cold]
pub(super) fn no_function(name: &str, operands: &[Operand<'_>]) -> SqlError {
    SqlError::new(format!("{} does not exist", described(name, operands)))
        .with_hint("No function matches the given name and argument types. You might need to add explicit type casts.")
        .at(Position::Function(name.into()))
}

/// How well a form fits, if it does: first by exact types, then by preferred ones.
pub(super) fn fit(parameters: &[Type], operands: &[Operand<'_>]) -> Option<(usize, usize)> {
    let mut pairs = (parameters.len() == operands.len()).then(|| parameters.iter().zip(operands))?;
    pairs.try_fold((0, 0), |(exact, preferred), (parameter, operand)| match operand.ty() {
        Some(ty) if ty == *parameter => Some((exact + 1, preferred)),
        Some(ty) if !converts_implicitly(ty, *parameter) => None,
        _ => Some((exact, preferred + usize::from(is_preferred(*parameter)))),
    })
}

/// Picks the form of `name` that fits `operands` best, and converts them for it.
fn resolve(name: &str, operands: Vec<Operand<'_>>) -> SqlResult<(Target, Vec<Scalar>, Type)> {
    let fits = || forms(name).iter().filter_map(|form| Some((fit(form.2, &operands)?, form)));
    let Some((best, &Signature(_, target, parameters, ty))) = fits().max_by_key(|(fit, _)| *fit) else {
        return Err(no_function(name, &operands));
    };
    let is_ambiguous = fits().filter(|(fit, _)| *fit == best).count() > 1;
    if is_ambiguous && operands.iter().all(|operand| operand.ty().is_some()) {
        return Err(SqlError::new(format!("{} is not unique", described(name, &operands)))
            .with_hint(
                "Could not choose a best candidate function. You might need to add explicit type casts.",
            )
            .at(Position::Function(name.into())));
    }
    if is_ambiguous || target == Target::Unmodelled {
        return Err(SqlError::unsupported(described(name, &operands)));
    }
    let args = operands.into_iter().zip(parameters).map(|(operand, parameter)| operand.passed_as(*parameter));
    Ok((target, args.collect::<SqlResult<_>>()?, ty))
}

fn named(builtin: Builtin, args: Vec<Scalar>, ty: Type) -> Scalar {
    Scalar::Call { function: Function::Named(builtin), args, ty }
}

fn as_written(operands: Vec<Operand<'_>>) -> Vec<Scalar> {
    operands.into_iter().map(Operand::or_text).collect()
}

fn pair<'e>(name: &str, operands: Vec<Operand<'e>>) -> SqlResult<[Operand<'e>; 2]> {
    operands.try_into().map_err(|operands: Vec<_>| no_function(name, &operands))
}

/// A function of an array of any type, and perhaps of one more argument.
fn of_any_array(name: &str, operands: Vec<Operand<'_>>) -> SqlResult<Scalar> {
    let (builtin, second, ty) = match name {
        "cardinality" => (Builtin::Cardinality, Type::Int4, Type::Int4),
        "array_lower" => (Builtin::ArrayLower, Type::Int4, Type::Int4),
        "array_to_string" => (Builtin::ArrayToString, Type::Text, Type::Text),
        _ => (Builtin::ArrayLength, Type::Int4, Type::Int4),
    };
    let array = operands[0].ty().ok_or_else(|| SqlError::unsupported(described(name, &operands)))?;
    let parameters = &[array, second][..operands.len()];
    if array.element().is_none() || fit(parameters, &operands).is_none() {
        return Err(no_function(name, &operands));
    }
    let args = operands.into_iter().zip(parameters).map(|(operand, ty)| operand.passed_as(*ty));
    Ok(named(builtin, args.collect::<SqlResult<_>>()?, ty))
}

fn array_and_element(builtin: Builtin, name: &str, operands: Vec<Operand<'_>>) -> SqlResult<Scalar> {
    let unsupported = SqlError::unsupported(described(name, &operands));
    let [array, item] = pair(name, operands)?;
    let types = array.ty().or_else(|| item.ty()?.array()).and_then(|ty| Some((ty, ty.element()?)));
    let (ty, element) = types
        .filter(|(_, element)| item.ty().is_none_or(|ty| converts_implicitly(ty, *element)))
        .ok_or(unsupported)?;
    let args = vec![array.passed_as(ty)?, item.passed_as(element)?];
    Ok(named(builtin, args, if builtin == Builtin::ArrayPosition { Type::Int4 } else { ty }))
}

/// Refuses the decorations that only aggregates and window functions take.
fn check_plain(call: &Call) -> SqlResult<()> {
    let name = &call.name;
    let decoration = match call {
        Call { star: true, .. } => format!("{name}(*)"),
        Call { distinct: true, .. } => "DISTINCT".to_owned(),
        Call { order, .. } if !order.is_empty() => "ORDER BY".to_owned(),
        Call { filter: Some(_), .. } => "FILTER".to_owned(),
        Call { over: true, .. } => {
            let message =
                format!("OVER specified, but {name} is not a window function nor an aggregate function");
            return Err(SqlError::new(message).at(Position::Function(name.into())));
        }
        _ => return Ok(()),
    };
    Err(SqlError::new(format!("{decoration} specified, but {name} is not an aggregate function"))
        .at(Position::Function(name.into())))
}

fn resolve_aggregate(
    call: &Call,
    operands: Vec<Operand<'_>>,
) -> SqlResult<(AggregateFunction, Vec<Scalar>, Type)> {
    use AggregateFunction::{ArrayAgg, Count, Max, Min};
    let name = call.name.as_str();
    let (function, ty) = match (name, &operands[..]) {
        ("count", []) if !call.star => {
            return Err(SqlError::new("count(*) must be used to call a parameterless aggregate function")
                .at(Position::Function(name.into())));
        }
        ("count", [] | [_]) => (Count, Type::Int8),
        ("array_agg", [only]) => {
            let ty = only.ty().and_then(Type::array);
            (ArrayAgg, ty.ok_or_else(|| SqlError::unsupported(described(name, &operands)))?)
        }
        ("min" | "max", [only]) => {
            let ty = match only.ty() {
                None | Some(Type::Varchar(_)) => Type::Text,
                Some(Type::Regclass) => return Err(SqlError::unsupported(described(name, &operands))),
                Some(ty)
                    if ty.is_orderable()
                        && !matches!(
                            ty,
                            Type::Bool | Type::Jsonb | Type::Uuid | Type::Int4Range | Type::Bit(_)
                        ) =>
                {
                    ty
                }
                Some(_) => return Err(no_function(name, &operands)),
            };
            (if name == "min" { Min } else { Max }, ty)
        }
        _ => {
            let (Target::Aggregate(function), args, ty) = resolve(name, operands)? else {
                return Err(SqlError::unsupported(format!("function {name}")));
            };
            return Ok((function, args, ty));
        }
    };
    Ok((function, as_written(operands), ty))
}

impl Binder<'_> {
    #[inline(never)]
    pub(super) fn call(&mut self, call: &Call) -> SqlResult<Scalar> {
        match call.name.as_str() {
            "row_number" => self.row_number(call),
            SERIES => Err(SqlError::unsupported("set-returning function in an expression")),
            name if is_aggregate(name) => self.aggregate(call),
            name if is_known_function(name) => {
                let operands =
                    call.args.iter().map(|arg| self.exact_operand(arg)).collect::<SqlResult<_>>()?;
                self.function(call, operands)
            }
            name if !self.routines(name).is_empty() => {
                check_plain(call).and_then(|()| self.routine_call(name, &call.args))
            }
            name if crate::is_set_function(name) => {
                Err(SqlError::unsupported(format!("function {name} in this place")))
            }
            crate::CURRENT_OF => Err(SqlError::unsupported("WHERE CURRENT OF in EXPLAIN or in a function")),
            name => Err(SqlError::unsupported(format!("function {name}"))),
        }
    }

    #[inline(never)]
    fn function<'e>(&self, call: &'e Call, operands: Vec<Operand<'e>>) -> SqlResult<Scalar> {
        check_plain(call)?;
        let name = call.name.as_str();
        match (name, operands.len()) {
            ("coalesce", 1..) => {
                let (args, ty) = unify("COALESCE", operands, call.args.iter())?;
                Ok(Scalar::Call { function: Function::Coalesce, args, ty })
            }
            ("greatest" | "least", 1..) => {
                let (args, ty) = unify(&name.to_ascii_uppercase(), operands, call.args.iter())?;
                if !ty.is_orderable() || ty == Type::Regclass {
                    return Err(SqlError::unsupported(format!("{name} of {ty}")));
                }
                Ok(named(if name == "least" { Builtin::Least } else { Builtin::Greatest }, args, ty))
            }
            ("nullif", _) => pair(name, operands).and_then(|[left, right]| operator::null_if(left, right)),
            ("array_append", _) => array_and_element(Builtin::ArrayAppend, name, operands),
            ("array_remove", _) => array_and_element(Builtin::ArrayRemove, name, operands),
            ("array_position", 2) => array_and_element(Builtin::ArrayPosition, name, operands),
            ("array_length" | "array_upper" | "array_lower" | "array_to_string", 2) | ("cardinality", 1) => {
                of_any_array(name, operands)
            }
            ("array_cat", _) => {
                pair(name, operands).and_then(|[left, right]| operator::binary(BinaryOp::Concat, left, right))
            }
            ("concat_ws", 1..) => Ok(named(Builtin::ConcatWs, as_written(operands), Type::Text)),
            ("format", 1..) => Ok(named(Builtin::Format, as_written(operands), Type::Text)),
            ("quote_literal", 1) => Ok(named(Builtin::QuoteLiteral, as_written(operands), Type::Text)),
            ("jsonb_build_array", _) => {
                Ok(named(Builtin::JsonbBuildArray, as_written(operands), Type::Jsonb))
            }
            ("to_jsonb", 1) => Ok(named(Builtin::ToJsonb, as_written(operands), Type::Jsonb)),
            ("tuple_data_split", 5 | 6) => {
                // A tuple without nulls has no bitmap, and the function is not strict in that.
                let types = [Type::Regclass, Type::Bytea, Type::Int4, Type::Int4, Type::Text, Type::Bool];
                if fit(&types[..operands.len()], &operands).is_none() {
                    return Err(no_function(name, &operands));
                }
                let mut args: Vec<_> = operands
                    .into_iter()
                    .zip(types)
                    .map(|(it, ty)| it.passed_as(ty))
                    .collect::<SqlResult<_>>()?;
                let bitmap = vec![args[4].take(), Scalar::Const(Value::text(""), Type::Text)];
                args[4] = Scalar::Call { function: Function::Coalesce, args: bitmap, ty: Type::Text };
                Ok(Scalar::System { function: SystemFunction::TupleDataSplit, args, ty: Type::ByteaArray })
            }
            ("pg_typeof", 1) => Ok(Scalar::Const(Value::text(operands[0].type_name()), Type::Text)),
            ("concat", 1..) => Ok(named(Builtin::Concat, as_written(operands), Type::Text)),
            ("jsonb_build_object", _) => {
                Ok(named(Builtin::JsonbBuildObject, as_written(operands), Type::Jsonb))
            }
            ("localtimestamp" | "current_date", 0) => {
                let now =
                    Scalar::System { function: SystemFunction::Now, args: Vec::new(), ty: Type::TimestampTz };
                Ok(cast(now, if name == "current_date" { Type::Date } else { Type::Timestamp }, false))
            }
            ("localtimestamp", _) => Err(SqlError::unsupported("timestamp precision")),
            ("pg_column_size", 1) => self.stored(StoredProperty::Size, operands),
            ("pg_column_compression", 1) => self.stored(StoredProperty::Compression, operands),
            ("pg_column_toast_chunk_id", 1) => self.stored(StoredProperty::ToastChunkId, operands),
            _ => match resolve(name, operands)? {
                (Target::Pure(builtin), args, ty) => Ok(named(builtin, args, ty)),
                (Target::System(function), mut args, ty) => {
                    // It takes text, but reads it as the name of a relation.
                    if function == SystemFunction::GetRawPage {
                        args[0] = cast(args[0].take(), Type::Regclass, false);
                    }
                    Ok(Scalar::System { function, args, ty })
                }
                _ => Err(SqlError::unsupported(format!("function {name}"))),
            },
        }
    }

    /// Only a column has a stored form, which some operations hand on. Anything computed is whole and uncompressed.
    fn stored(&self, property: StoredProperty, mut operands: Vec<Operand<'_>>) -> SqlResult<Scalar> {
        let unsupported = || SqlError::unsupported(format!("{} of this expression", property.name()));
        let Some(Operand::Typed(operand)) = operands.pop() else { return Err(unsupported()) };
        if !has_known_form(&operand) {
            return Err(unsupported());
        }
        let source = operand.trace_source(&mut |position| Some(Scalar::Stored(property, position)));
        let is_column = matches!(operand, Scalar::Column(..));
        let computed = match property {
            StoredProperty::Size => named(Builtin::PgColumnSize, vec![operand], Type::Int4),
            _ => Scalar::Const(Value::Null, Scalar::Stored(property, 0).ty()),
        };
        Ok(match source {
            Some(source) if is_column => source,
            Some(source) => {
                Scalar::Call { function: Function::Coalesce, ty: source.ty(), args: vec![source, computed] }
            }
            None => computed,
        })
    }

    fn row_number(&mut self, call: &Call) -> SqlResult<Scalar> {
        let message = match self.allow {
            _ if !call.args.is_empty() || call.distinct || call.filter.is_some() => {
                return Err(SqlError::unsupported("row_number with arguments, DISTINCT or FILTER"));
            }
            _ if !call.over => "window function row_number requires an OVER clause".to_owned(),
            Allow::InsideAggregate => {
                "aggregate function calls cannot contain window function calls".to_owned()
            }
            Allow::Scalars | Allow::Aggregates => {
                format!("window functions are not allowed in {}", self.clause)
            }
            Allow::AggregatesAndWindows => {
                self.numbered = true;
                return Ok(Scalar::Column(ROW_NUMBER, Type::Int8));
            }
        };
        Err(SqlError::new(message).at(Position::Function(call.name.clone())))
    }

    #[inline(never)]
    fn aggregate(&mut self, call: &Call) -> SqlResult<Scalar> {
        let (clause, allow) = (self.clause, self.allow);
        let misplaced =
            |message: String| Err(SqlError::new(message).at(Position::Function(call.name.clone())));
        match allow {
            _ if call.over => return Err(SqlError::unsupported("aggregate used as a window function")),
            Allow::Scalars => return misplaced(format!("aggregate functions are not allowed in {clause}")),
            Allow::InsideAggregate => {
                return misplaced("aggregate function calls cannot be nested".to_owned());
            }
            Allow::Aggregates | Allow::AggregatesAndWindows => self.allow = Allow::InsideAggregate,
        }
        let calculates = matches!(call.name.as_str(), "sum" | "avg");
        let operands =
            call.args.iter().map(|arg| if calculates { self.exact_operand(arg) } else { self.operand(arg) });
        let operands = operands.collect::<SqlResult<_>>()?;
        let filter = call
            .filter
            .as_ref()
            .map(|it| self.enter("FILTER", Allow::Scalars).argument(it, Type::Bool, "FILTER"));
        let filter = filter.transpose()?;
        self.enter(clause, Allow::InsideAggregate);
        let key = |it: &crate::Ordered| {
            Ok(crate::SortKey {
                value: self.scalar(&it.expr)?,
                descending: it.descending,
                nulls_first: it.nulls_first,
            })
        };
        let order = call.order.iter().map(key).collect::<SqlResult<Vec<_>>>()?;
        if !order.is_empty() && (call.distinct || order.iter().any(|it| !it.value.ty().is_orderable())) {
            return Err(SqlError::unsupported("this ORDER BY within an aggregate"));
        }
        self.enter(clause, allow);

        let (function, args, ty) = resolve_aggregate(call, operands)?;
        if call.distinct
            && let Some(arg) = args.iter().find(|arg| !arg.ty().is_orderable())
        {
            return Err(SqlError::unsupported(format!("DISTINCT aggregate over {}", arg.ty())));
        }
        let aggregate = Aggregate { function, args, distinct: call.distinct, order, filter, ty };
        let position = self.aggregates.iter().position(|other| *other == aggregate).unwrap_or_else(|| {
            self.aggregates.push(aggregate);
            self.aggregates.len() - 1
        });
        Ok(Scalar::Column(FIRST_AGGREGATE + position, ty))
    }

    /// The argument of the `min` or `max` that stands at `position`, if one does.
    pub(super) fn extreme_of(&self, position: usize) -> Option<&Scalar> {
        let aggregate = self.aggregates.get(position.checked_sub(FIRST_AGGREGATE)?)?;
        aggregate
            .args
            .first()
            .filter(|_| matches!(aggregate.function, AggregateFunction::Min | AggregateFunction::Max))
    }
}

/// Whether its value is sure to be either a column's, as that is stored, or a new one. Many functions return an argument
/// that they need not change, with whichever header it had.
fn has_known_form(scalar: &Scalar) -> bool {
    use Function::{Binary, Cast, Named};
    let handed_back = scalar.handed_back();
    match scalar {
        _ if scalar.ty().width().is_some() => true,
        Scalar::Column(position, _) => *position < ROW_NUMBER,
        _ if !handed_back.is_empty() => handed_back.iter().all(|(_, arg)| has_known_form(arg)),
        Scalar::Call {
            function: Named(Builtin::Repeat | Builtin::Md5) | Binary(BinaryOp::Concat),
            ty: Type::Text,
            ..
        } => true,
        Scalar::Call { function: Cast { .. }, args, .. } if args[0].ty().width().is_some() => true,
        _ => !reads_columns(scalar),
    }
}

pub(super) fn reads_columns(scalar: &Scalar) -> bool {
    scalar.any(&|it| matches!(it, Scalar::Column(..) | Scalar::Stored(..)))
}
