//! Binding subqueries, rows and calls of users' functions.

use std::sync::Arc;

use super::coerce::{Coercion, Operand, common_type, no_common_type};
use super::{Binder, call, operator};
use crate::{
    CompareOp, Expr, FromItem, FromSource, Function, Nested, Routine, RoutineKind, Scalar, Scope, Select,
    SelectItem, Source, SqlError, SqlResult, SubLink, Subquery, Type, Value,
};

impl Binder<'_> {
    fn bind_subquery(&self, query: Arc<Select>) -> SqlResult<(Subquery, Vec<Scalar>)> {
        let place = match self.clause {
            "DEFAULT expressions" => "DEFAULT expression",
            "index expressions" => "index expression",
            "index predicates" => "index predicate",
            "check constraints" => "check constraint",
            _ => {
                let outside =
                    self.scope.outside.ok_or_else(|| SqlError::unsupported("a subquery in this place"))?;
                return outside.subquery(query, self.scope);
            }
        };
        Err(SqlError::new(format!("cannot use subquery in {place}")))
    }

    #[inline(never)]
    pub(super) fn subquery(&self, link: SubLink, query: &Arc<Select>) -> SqlResult<Scalar> {
        let mut query = query.clone();
        // EXISTS needs no output, and no more than one row.
        if link == SubLink::Exists && query.limit.is_none() {
            let query = Arc::make_mut(&mut query);
            query.limit = Some(Expr::int(1));
            if query.items == [SelectItem::Star(None)]
                && matches!(query.from, Some(Source::Table(_)))
                && query.order_by.is_empty()
            {
                query.items.clear();
            }
        }
        let (subquery, args) = self.bind_subquery(query)?;
        let ty = match (link, &*subquery.columns) {
            (SubLink::Exists, _) => Type::Bool,
            (SubLink::Value, [only]) => only.ty,
            (SubLink::Array, [only]) => {
                only.ty.array().ok_or_else(|| SqlError::unsupported(format!("array of {}", only.ty)))?
            }
            // Only `Function::Any` reads it, and that goes by the type of its other operand.
            (SubLink::List, [_]) => Type::Record,
            _ => return Err(SqlError::new("subquery must return only one column")),
        };
        Ok(Scalar::Nested { callee: Nested::Subquery(link, subquery).into(), args, ty })
    }

    #[inline(never)]
    pub(super) fn any_row(
        &self,
        op: CompareOp,
        operand: Operand<'_>,
        query: &Arc<Select>,
    ) -> SqlResult<Scalar> {
        let (subquery, args) = self.bind_subquery(query.clone())?;
        let column = match &*subquery.columns {
            _ if operand.ty() == Some(Type::Record) => {
                return Err(SqlError::unsupported("a row before IN or ANY"));
            }
            [only] => only.ty.base(),
            _ => return Err(SqlError::new("subquery has too many columns")),
        };
        operator::any_row(op, operand, column, |order| {
            if order == column || (order.is_integer() && column.is_integer()) {
                return Ok(Scalar::Nested {
                    callee: Nested::Subquery(SubLink::List, subquery).into(),
                    args,
                    ty: Type::Record,
                });
            }
            let source = FromSource::Query { query: Box::new(Select::clone(query)), lateral: false };
            let from = Some(Source::Join(vec![FromItem {
                columns: vec!["it".into()],
                ..FromItem::new(source, Some("ANY".into()))
            }]));
            let converted =
                Select { from, ..Select::of_values([Expr::Cast(Box::new(Expr::column("it")), order)]) };
            self.subquery(SubLink::List, &converted.into())
        })
    }

    #[inline(never)]
    pub(super) fn row(&mut self, fields: &[Expr]) -> SqlResult<Scalar> {
        let args = fields.iter().map(|field| self.scalar(field)).collect::<SqlResult<_>>()?;
        Ok(Scalar::Call { function: Function::Row, args, ty: Type::Record })
    }

    pub(super) fn routines(&self, name: &str) -> Vec<Arc<Routine>> {
        self.scope.outside.map_or(Vec::new(), |it| it.routines(name))
    }

    /// The routine that fits `args` best, and its inputs.
    fn resolve_routine(&mut self, name: &str, args: &[Expr]) -> SqlResult<(Arc<Routine>, Vec<Scalar>)> {
        let operands: Vec<_> = args.iter().map(|arg| self.exact_operand(arg)).collect::<SqlResult<_>>()?;
        let fit = |routine: Arc<Routine>| {
            let has_defaults = routine.inputs.get(operands.len()..)?.iter().all(|it| it.default.is_some());
            let fit =
                call::fit(&routine.input_types()[..operands.len()], &operands).filter(|_| has_defaults)?;
            Some((fit, routine))
        };
        let best = self.routines(name).into_iter().filter_map(fit).max_by_key(|it| it.0);
        let (_, routine) = best.ok_or_else(|| call::no_function(name, &operands))?;
        let mut given = operands.into_iter();
        let inputs = routine.inputs.iter().map(|input| match (given.next(), &input.default) {
            (Some(operand), _) => operand.passed_as(input.ty),
            (None, default) => {
                Scope::default().bind_as(default.as_ref().expect("it fits"), input.ty, "DEFAULT expressions")
            }
        });
        let inputs = inputs.collect::<SqlResult<_>>()?;
        Ok((routine, inputs))
    }

    #[inline(never)]
    pub(super) fn routine_call(&mut self, name: &str, args: &[Expr]) -> SqlResult<Scalar> {
        let (routine, args) = self.resolve_routine(name, args)?;
        match routine.kind {
            RoutineKind::Function => {
                Ok(Scalar::Nested { ty: routine.ty, callee: Nested::Routine(routine).into(), args })
            }
            RoutineKind::SetFunction => Err(SqlError::unsupported("set-returning function in an expression")),
            RoutineKind::Trigger => Err(SqlError::new("trigger functions can only be called as triggers")),
            RoutineKind::Procedure => Err(SqlError::new(format!("{} is a procedure", routine.signature()))
                .with_hint("To call a procedure, use CALL.")),
        }
    }
}

impl Scope<'_> {
    /// The user's routine that a call in `FROM` or `CALL` means, and its inputs.
    pub fn bind_routine(&self, name: &str, args: &[Expr]) -> SqlResult<(Arc<Routine>, Vec<Scalar>)> {
        let (routine, args) = Binder::new(*self, "functions in FROM").resolve_routine(name, args)?;
        Ok((routine, args.into_iter().map(Scalar::folded).collect::<SqlResult<_>>()?))
    }

    /// Binds a column of `VALUES`, whose values come to one type.
    pub fn bind_values(&self, column: &[&Expr]) -> SqlResult<(Vec<Scalar>, Type)> {
        let mut binder = Binder::new(*self, "VALUES");
        let operands = column.iter().map(|it| binder.operand(it)).collect::<SqlResult<_>>()?;
        let (values, ty) = super::expr::unify("VALUES", operands, column.iter().copied())?;
        Ok((values.into_iter().map(Scalar::folded).collect::<SqlResult<_>>()?, ty))
    }
}

impl Type {
    /// The type that two columns come to in `construct`, such as `UNION`.
    pub fn common_with(self, other: Self, construct: &str) -> SqlResult<Self> {
        let operands = [self, other].map(|ty| Operand::Typed(Scalar::Const(Value::Null, ty)));
        common_type(&operands).map_err(|_| no_common_type(construct, self, other))
    }

    /// An expression that converts the column at `position`, which is of this type, as PL/pgSQL's assignments do: by a cast, or
    /// else through text.
    pub fn conversion(self, position: usize, to: Self) -> SqlResult<Scalar> {
        let column = Operand::Typed(Scalar::Column(position, self));
        column.clone().coerce(to, Coercion::Assignment, |_| SqlError::new("")).or_else(|_| {
            Operand::Typed(column.convert(Self::Text, Coercion::Assignment)?)
                .convert(to, Coercion::Assignment)
        })
    }
}
