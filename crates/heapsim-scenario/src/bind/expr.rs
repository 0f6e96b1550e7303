//! Binding each form of expression.

use super::Binder;
use super::coerce::{Coercion, Operand, cast, common_type, no_common_type};
use super::operator::{self, Site};
use crate::{
    BinaryOp, CompareOp, Expr, Function, IsTest, Literal, Numeric, Position, Scalar, SqlError, SqlResult,
    Type, UnaryOp, Value,
};

/// The most nodes that an operand may have if it is to be repeated. Without a limit, each level of nested
/// `BETWEEN`s would double the size of the whole.
const MAX_REPEATED_NODES: usize = 1_000;

fn node_count(scalar: &Scalar) -> usize {
    1 + scalar.children().map(node_count).sum::<usize>()
}

fn repeated<'e>(operand: &Operand<'e>) -> SqlResult<Operand<'e>> {
    match operand {
        Operand::Typed(scalar) if node_count(scalar) > MAX_REPEATED_NODES => {
            Err(SqlError::unsupported("very large operand of BETWEEN, IN or CASE"))
        }
        _ => Ok(operand.clone()),
    }
}

fn literal(literal: &Literal) -> SqlResult<Operand<'_>> {
    let (value, ty) = match literal {
        Literal::Null => return Ok(Operand::Unknown(None)),
        Literal::Text(text) => return Ok(Operand::Unknown(Some(text))),
        Literal::Bool(truth) => (Value::Bool(*truth), Type::Bool),
        Literal::Int(int) => {
            (Value::Int(*int), if Type::Int4.holds_int(*int) { Type::Int4 } else { Type::Int8 })
        }
        Literal::Decimal(digits) => (
            Numeric::parse(digits).map_err(|error| error.at(Position::Token(digits.into())))?.into(),
            Type::Numeric(None),
        ),
    };
    Ok(Operand::Typed(Scalar::Const(value, ty)))
}

fn not_if(negated: bool, scalar: Scalar) -> Scalar {
    if negated { Scalar::Not(Box::new(scalar)) } else { scalar }
}

impl Binder<'_> {
    pub(super) fn operand<'e>(&mut self, expr: &'e Expr) -> SqlResult<Operand<'e>> {
        let scalar = match expr {
            Expr::Literal(constant) => return literal(constant),
            Expr::Column { table, name } => self.column(table.as_deref(), name),
            Expr::Unary(op, operand) => self.unary(*op, operand),
            Expr::Binary(op, left, right) => self.binary(*op, left, right),
            Expr::Is { operand, negated, test } => self.is(operand, *negated, *test),
            Expr::Between { operand, negated, low, high } => self.between(operand, *negated, low, high),
            Expr::In { operand, negated, list } => self.in_list(operand, *negated, list),
            Expr::Any { operand, op, array } => self.any(operand, *op, array),
            Expr::Cast(operand, ty) => self.cast(operand, *ty),
            Expr::Subscript(container, index) => self.subscript(container, index),
            Expr::Array(elements) => self.array(elements),
            Expr::Case { operand, arms, otherwise } => {
                self.case(operand.as_deref(), arms, otherwise.as_deref())
            }
            Expr::Call(call) => self.call(call),
            Expr::Subquery(link, query) => self.subquery(*link, query),
            Expr::Row(fields) => self.row(fields),
            Expr::Default => Err(expr.blame(SqlError::new("DEFAULT is not allowed in this context"))),
        };
        scalar.map(Operand::Typed)
    }

    /// Binds something to calculate with. A point's coordinate is held as an integer although it is a
    /// `double precision`, which is right only while it is compared, shown or cast.
    pub(super) fn exact_operand<'e>(&mut self, expr: &'e Expr) -> SqlResult<Operand<'e>> {
        match self.operand(expr)? {
            Operand::Typed(scalar) if self.is_coordinate(&scalar) => {
                Err(SqlError::unsupported("double precision arithmetic"))
            }
            operand => Ok(operand),
        }
    }

    pub(super) fn is_coordinate(&self, scalar: &Scalar) -> bool {
        match scalar {
            Scalar::Call { function: Function::Subscript, args, .. } => args[0].ty() == Type::Point,
            Scalar::Call { function: Function::Case, args, .. } => {
                args.iter().any(|arg| self.is_coordinate(arg))
            }
            Scalar::Column(position, _) => {
                self.extreme_of(*position).is_some_and(|arg| self.is_coordinate(arg))
            }
            _ => false,
        }
    }

    #[inline(never)] // Here and below, so that `operand` keeps a small frame however deep it recurses.
    fn unary(&mut self, op: UnaryOp, operand: &Expr) -> SqlResult<Scalar> {
        match op {
            UnaryOp::Not => Ok(not_if(true, self.argument(operand, Type::Bool, "NOT")?)),
            _ => operator::unary(op, self.exact_operand(operand)?),
        }
    }

    #[inline(never)]
    fn binary(&mut self, op: BinaryOp, left: &Expr, right: &Expr) -> SqlResult<Scalar> {
        match op {
            BinaryOp::And | BinaryOp::Or => {
                let members = vec![
                    self.argument(left, Type::Bool, op.sql())?,
                    self.argument(right, Type::Bool, op.sql())?,
                ];
                Ok(if op == BinaryOp::And { Scalar::And(members) } else { Scalar::Or(members) })
            }
            BinaryOp::Compare(op @ (CompareOp::Eq | CompareOp::Ne))
                if let (Expr::Row(left), Expr::Row(right)) = (left, right) =>
            {
                if left.len() != right.len() {
                    return Err(SqlError::new("unequal number of entries in row expressions"));
                }
                let tests = left
                    .iter()
                    .zip(right)
                    .map(|(a, b)| self.binary(BinaryOp::Compare(op), a, b))
                    .collect::<SqlResult<_>>()?;
                Ok(if op == CompareOp::Eq { Scalar::And(tests) } else { Scalar::Or(tests) })
            }
            BinaryOp::Compare(op) => {
                operator::compare(Site::of(op), self.operand(left)?, self.operand(right)?)
            }
            BinaryOp::DistinctFrom | BinaryOp::NotDistinctFrom => {
                operator::distinct(self.operand(left)?, self.operand(right)?, op == BinaryOp::NotDistinctFrom)
            }
            _ => operator::binary(op, self.exact_operand(left)?, self.exact_operand(right)?),
        }
    }

    #[inline(never)]
    fn is(&mut self, operand: &Expr, negated: bool, test: IsTest) -> SqlResult<Scalar> {
        let construct = match (test, negated) {
            (IsTest::Null, _) => {
                if let Some(columns) = self.scope.whole_row(operand) {
                    return Ok(Scalar::And(
                        columns
                            .into_iter()
                            .map(|it| Scalar::IsNull { operand: Box::new(it), negated })
                            .collect(),
                    ));
                }
                return Ok(Scalar::IsNull { operand: Box::new(self.scalar(operand)?), negated });
            }
            (IsTest::True, false) => "IS TRUE",
            (IsTest::True, true) => "IS NOT TRUE",
            (IsTest::False, false) => "IS FALSE",
            (IsTest::False, true) => "IS NOT FALSE",
        };
        let args = vec![self.argument(operand, Type::Bool, construct)?];
        Ok(Scalar::Call {
            function: Function::Is { value: test == IsTest::True, negated },
            args,
            ty: Type::Bool,
        })
    }

    #[inline(never)]
    fn between(&mut self, operand: &Expr, negated: bool, low: &Expr, high: &Expr) -> SqlResult<Scalar> {
        let site = |op: CompareOp| {
            if negated { Site { op: op.negated(), token: "NOT" } } else { Site { op, token: "BETWEEN" } }
        };
        let operand = self.operand(operand)?;
        let bounds = vec![
            operator::compare(site(CompareOp::Ge), repeated(&operand)?, self.operand(low)?)?,
            operator::compare(site(CompareOp::Le), operand, self.operand(high)?)?,
        ];
        Ok(if negated { Scalar::Or(bounds) } else { Scalar::And(bounds) })
    }

    /// Items that read no column become one list if they share a type. The rest are tested one by one.
    #[inline(never)]
    fn in_list(&mut self, operand: &Expr, negated: bool, list: &[Expr]) -> SqlResult<Scalar> {
        let site = if negated {
            Site { op: CompareOp::Ne, token: "NOT" }
        } else {
            Site { op: CompareOp::Eq, token: "IN" }
        };
        let operand = self.operand(operand)?;
        let mut items = list.iter().map(|item| self.operand(item)).collect::<SqlResult<Vec<_>>>()?;
        let is_fixed = |item: &Operand<'_>| !matches!(item, Operand::Typed(it) if it.any(&|it| matches!(it, Scalar::Column(..))));
        let fixed = || items.iter().filter(|item| is_fixed(item));
        let mut tests = Vec::new();
        if fixed().count() > 1
            && let Ok(ty) = common_type([&operand].into_iter().chain(fixed()))
            && ty.element().is_none()
        {
            let fixed = items.extract_if(.., |item| is_fixed(item));
            tests.push(not_if(negated, operator::one_of(site, repeated(&operand)?, ty, fixed)?));
        }
        for item in items {
            tests.push(operator::compare(site, repeated(&operand)?, item)?);
        }
        Ok(if negated { Scalar::And(tests) } else { Scalar::Or(tests) })
    }

    #[inline(never)]
    fn any(&mut self, operand: &Expr, op: CompareOp, array: &Expr) -> SqlResult<Scalar> {
        let operand = self.operand(operand)?;
        match array {
            Expr::Subquery(crate::SubLink::List, query) => self.any_row(op, operand, query),
            _ => operator::any(op, operand, self.operand(array)?),
        }
    }

    #[inline(never)]
    fn cast(&mut self, operand: &Expr, ty: Type) -> SqlResult<Scalar> {
        let convert = |operand: Operand<'_>, to: Type| {
            operand.coerce(to, Coercion::Explicit, |from| {
                SqlError::new(format!("cannot cast type {} to {}", from.sql_name(), to.sql_name()))
                    .at(Position::Token("::".into()))
            })
        };
        // The cast reaches into a constructor, which lets it be empty or hold mixed types.
        if let (Expr::Array(elements), Some(element)) = (operand, ty.element()) {
            let args =
                elements.iter().map(|it| convert(self.element(it)?, element)).collect::<SqlResult<_>>()?;
            return Ok(Scalar::Call { function: Function::Array, args, ty });
        }
        match self.operand(operand)? {
            Operand::Typed(scalar) if ty == Type::Int8 && self.is_coordinate(&scalar) => {
                Ok(cast(scalar, ty, false))
            }
            operand => convert(operand, ty),
        }
    }

    #[inline(never)]
    fn subscript(&mut self, container: &Expr, index: &Expr) -> SqlResult<Scalar> {
        let (bound, position) = (self.operand(container)?, self.operand(index)?);
        let ty = match bound.ty() {
            Some(Type::Point) => Type::Int8,
            Some(Type::Jsonb) => Type::Jsonb,
            ty => ty.and_then(Type::element).ok_or_else(|| {
                let name = bound.type_name();
                container.blame(SqlError::new(format!(
                    "cannot subscript type {name} because it does not support subscripting"
                )))
            })?,
        };
        let position = match (ty, position.ty()) {
            (Type::Jsonb, None | Some(Type::Int2 | Type::Int4 | Type::Text | Type::Varchar(_))) => {
                position.or_text()
            }
            (Type::Jsonb, Some(other)) => {
                return Err(SqlError::unsupported(format!("jsonb subscript of type {other}")));
            }
            _ => position.coerce(Type::Int4, Coercion::Assignment, |_| {
                index.blame(SqlError::new("array subscript must have type integer"))
            })?,
        };
        Ok(Scalar::Call { function: Function::Subscript, args: vec![bound.or_text(), position], ty })
    }

    fn element<'e>(&mut self, expr: &'e Expr) -> SqlResult<Operand<'e>> {
        let operand = self.exact_operand(expr)?;
        if operand.ty().and_then(Type::element).is_some() {
            return Err(SqlError::unsupported("multidimensional array"));
        }
        Ok(operand)
    }

    #[inline(never)]
    fn array(&mut self, elements: &[Expr]) -> SqlResult<Scalar> {
        if elements.is_empty() {
            let error =
                SqlError::new("cannot determine type of empty array").at(Position::Token("ARRAY".into()));
            return Err(
                error.with_hint("Explicitly cast to the desired type, for example ARRAY[]::integer[].")
            );
        }
        let operands = elements.iter().map(|element| self.element(element)).collect::<SqlResult<_>>()?;
        let (args, element) = unify("ARRAY", operands, elements.iter())?;
        let ty = element.array().ok_or_else(|| SqlError::unsupported(format!("array of {element}")))?;
        Ok(Scalar::Call { function: Function::Array, args, ty })
    }

    #[inline(never)]
    fn case(
        &mut self,
        operand: Option<&Expr>,
        arms: &[(Expr, Expr)],
        otherwise: Option<&Expr>,
    ) -> SqlResult<Scalar> {
        let operand = operand.map(|operand| self.scalar(operand).map(Operand::Typed)).transpose()?;
        let (mut conditions, mut results) = (Vec::new(), Vec::new());
        for (condition, result) in arms {
            conditions.push(match &operand {
                None => self.argument(condition, Type::Bool, "CASE/WHEN")?,
                Some(operand) => operator::compare(
                    Site { op: CompareOp::Eq, token: "WHEN" },
                    repeated(operand)?,
                    self.operand(condition)?,
                )?,
            });
            results.push(self.operand(result)?);
        }
        // The `ELSE` has the first say in the type.
        let otherwise = otherwise.unwrap_or(&Expr::Literal(Literal::Null));
        results.insert(0, self.operand(otherwise)?);
        let (mut results, ty) =
            unify("CASE", results, [otherwise].into_iter().chain(arms.iter().map(|arm| &arm.1)))?;
        let otherwise = results.remove(0);
        let args = conditions.into_iter().zip(results).flat_map(<[_; 2]>::from).chain([otherwise]).collect();
        Ok(Scalar::Call { function: Function::Case, args, ty })
    }
}

/// Converts the `operands` of `construct`, bound from `exprs`, to their common type.
pub(super) fn unify<'e>(
    construct: &str,
    operands: Vec<Operand<'e>>,
    mut exprs: impl Iterator<Item = &'e Expr>,
) -> SqlResult<(Vec<Scalar>, Type)> {
    let ty = common_type(&operands).map_err(|(held, position)| {
        let error = no_common_type(construct, held, operands[position].ty().unwrap_or(held));
        exprs.nth(position).into_iter().fold(error, |error, expr| expr.blame(error))
    })?;
    let converted = operands.into_iter().map(|operand| operand.convert(ty, Coercion::Implicit));
    Ok((converted.collect::<SqlResult<_>>()?, ty))
}
