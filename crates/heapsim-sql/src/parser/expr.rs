//! Operators and their precedence.

use std::sync::Arc;

use heapsim_scenario::{BinaryOp, CompareOp, Expr, IsTest, Literal, SubLink, UnaryOp};

use super::select::ends_select_item;
use super::{Parse, Parser};
use crate::lexer::Kind;
use crate::literal;

/// How many levels an expression may have. A sum of this many terms has as many, and so has one term
/// within this many parentheses. Whatever walks an expression later may therefore use recursion.
pub const MAX_EXPRESSION_DEPTH: usize = 200;

/// How many queries, or blocks of PL/pgSQL, may be inside one another.
const MAX_NESTING: usize = 24;

/// How deep the expression being parsed is.
#[derive(Default)]
pub(super) struct Depth {
    /// Operands that are open. With `parentheses`, this bounds the parser's own recursion.
    operands: usize,
    parentheses: usize,
    /// Queries and blocks that are open.
    nestings: usize,
    /// The height of the tallest finished child of the node being parsed. A chain of operators makes a
    /// tall tree without any recursion.
    height: usize,
}

/// PostgreSQL's levels of precedence, loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Loosest,
    Or,
    And,
    Not,
    Is,
    Comparison,
    /// `BETWEEN`, `IN` and `LIKE`
    Membership,
    /// Every operator that has no level of its own.
    Other,
    Sum,
    Product,
    Power,
    Sign,
    Cast,
}

/// What may follow an operand.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Context {
    General,
    /// The top of a select item, where a word such as `and` can be the item's label.
    Item,
    /// A column's default or the lower bound of `BETWEEN`, where `AND` and `NOT` belong to what follows.
    Restricted,
}

impl Context {
    fn of_operand(self) -> Self {
        if self == Self::Item { Self::General } else { self }
    }
}

impl Parser<'_> {
    pub(super) fn expr(&mut self) -> Parse<Expr> {
        self.operand(Level::Loosest, Context::General)
    }

    pub(super) fn item_expr(&mut self) -> Parse<Expr> {
        self.operand(Level::Loosest, Context::Item)
    }

    pub(super) fn restricted_expr(&mut self) -> Parse<Expr> {
        self.operand(Level::Loosest, Context::Restricted)
    }

    /// `(expr)`, from its opening parenthesis.
    pub(super) fn parenthesized(&mut self) -> Parse<Expr> {
        if self.at_subquery() {
            return self.subquery(SubLink::Value);
        }
        self.depth.parentheses += 1;
        self.check_depth(self.depth.parentheses)?;
        self.expect("(")?;
        let mut inner = self.chain(Level::Loosest, Context::General)?;
        if self.eat(",") {
            let rest = self.list(Self::expr)?;
            inner = self.node(Expr::Row([vec![inner], rest].concat()))?;
        }
        if let Expr::Subquery(..) = inner {
            self.refuse_query_clauses("clauses after a query in parentheses")?;
        }
        self.expect(")")?;
        self.depth.parentheses -= 1;
        Ok(inner)
    }

    pub(super) fn at_subquery(&self) -> bool {
        self.at("(") && (self.second().is_any(&["select", "with", "table"]) || self.at("( values ("))
    }

    /// `(query)`
    pub(super) fn subquery(&mut self, link: SubLink) -> Parse<Expr> {
        self.expect("(")?;
        let query = self.query()?;
        self.expect(")")?;
        self.node(Expr::Subquery(link, Arc::new(*query)))
    }

    /// Parses something that can hold more of its own kind.
    pub(super) fn nested<T>(&mut self, inside: impl FnOnce(&mut Self) -> Parse<T>) -> Parse<T> {
        if self.depth.nestings == MAX_NESTING {
            return Err(self.refusal(format!("queries or blocks more than {MAX_NESTING} levels deep")));
        }
        self.depth.nestings += 1;
        let parsed = inside(self);
        self.depth.nestings -= 1;
        parsed
    }

    /// Counts a node that stands above everything parsed so far in the current operand.
    pub(super) fn node(&mut self, expr: Expr) -> Parse<Expr> {
        self.depth.height += 1;
        self.check_depth(self.depth.height)?;
        Ok(expr)
    }

    fn check_depth(&self, depth: usize) -> Parse<()> {
        if depth > MAX_EXPRESSION_DEPTH {
            return Err(self.refusal(format!("expressions more than {MAX_EXPRESSION_DEPTH} levels deep")));
        }
        Ok(())
    }

    fn operand(&mut self, floor: Level, context: Context) -> Parse<Expr> {
        self.depth.operands += 1;
        self.check_depth(self.depth.operands)?;
        let siblings = std::mem::take(&mut self.depth.height);
        let expr = self.chain(floor, context);
        self.depth.height = self.depth.height.max(siblings);
        self.depth.operands -= 1;
        expr
    }

    /// An operand with all the operators after it that bind more tightly than `floor`.
    fn chain(&mut self, floor: Level, context: Context) -> Parse<Expr> {
        let prefixed =
            self.peek().kind == Kind::Operator || (self.at("not") && context != Context::Restricted);
        self.refuse_any(&["operator ("], "OPERATOR(..)")?;
        if context == Context::Restricted && self.at("default") {
            return Err(self.syntax_error());
        }
        let mut left = if prefixed { self.prefixed(context.of_operand()) } else { self.primary() }?;
        while let Some(level) = self.next_level(context)?.filter(|&level| level > floor) {
            let expr = self.suffixed(left, level, context.of_operand())?;
            left = self.node(expr)?;
        }
        Ok(left)
    }

    fn prefixed(&mut self, context: Context) -> Parse<Expr> {
        let token = self.peek();
        let (op, level) = match token.text {
            "-" => (Some(UnaryOp::Minus), Level::Sign),
            "+" => (None, Level::Sign),
            "~" => (Some(UnaryOp::BitNot), Level::Other),
            _ if token.is("not") => (Some(UnaryOp::Not), Level::Not),
            "*" | "/" | "%" | "^" | "<" | ">" | "=" | "<=" | ">=" | "<>" | "!=" => {
                return Err(self.syntax_error());
            }
            other => return Err(self.refusal(format!("prefix operator {other}"))),
        };
        self.advance();
        let operand = self.operand(level, context)?;
        match (op, &operand) {
            (None, Expr::Literal(Literal::Int(_) | Literal::Decimal(_))) => Ok(operand),
            (None, _) => Err(self.refusal_at(token, "prefix operator +")),
            (Some(UnaryOp::Minus), Expr::Literal(value)) if let Some(negative) = literal::negated(value) => {
                Ok(Expr::Literal(negative))
            }
            (Some(op), _) => self.node(Expr::Unary(op, Box::new(operand))),
        }
    }

    /// The level of the infix or postfix operator that is next, if one is.
    fn next_level(&self, context: Context) -> Parse<Option<Level>> {
        const MEMBERSHIP: [&str; 5] = ["between", "in", "like", "ilike", "similar"];
        let token = self.peek();
        if token.kind != Kind::Word {
            return Ok(match token.text {
                "::" => Some(Level::Cast),
                "*" | "/" | "%" => Some(Level::Product),
                "+" | "-" => Some(Level::Sum),
                "^" => Some(Level::Power),
                "<" | ">" | "=" | "<=" | ">=" | "<>" | "!=" => Some(Level::Comparison),
                _ => (token.kind == Kind::Operator).then_some(Level::Other),
            });
        }
        if context == Context::Item
            && !token.is_any(&["isnull", "notnull"])
            && ends_select_item(self.second())
        {
            return Ok(None);
        }
        self.refuse_any(&["operator"], "OPERATOR(..)")?;
        if context == Context::Restricted {
            return Ok(token.is("is").then_some(Level::Is));
        }
        self.refuse(&[("collate", "COLLATE"), ("at", "AT TIME ZONE")])?;
        Ok(if token.is("or") {
            Some(Level::Or)
        } else if token.is("and") {
            Some(Level::And)
        } else if token.is_any(&["is", "isnull", "notnull"]) {
            Some(Level::Is)
        } else if token.is_any(&MEMBERSHIP) || (token.is("not") && self.second().is_any(&MEMBERSHIP)) {
            Some(Level::Membership)
        } else {
            None
        })
    }

    fn suffixed(&mut self, left: Expr, level: Level, context: Context) -> Parse<Expr> {
        match level {
            Level::Is => self.is_test(left, context),
            Level::Membership => self.membership(left),
            Level::Cast => {
                self.advance();
                Ok(Expr::Cast(Box::new(left), self.type_name()?))
            }
            _ => self.infix(left, level, context),
        }
    }

    fn infix(&mut self, left: Expr, level: Level, context: Context) -> Parse<Expr> {
        let symbol = self.peek().text;
        let op = match level {
            Level::Or => BinaryOp::Or,
            Level::And => BinaryOp::And,
            _ => binary_op(symbol).ok_or_else(|| self.refusal(format!("operator {symbol}")))?,
        };
        self.advance();
        if level > Level::And && context != Context::Restricted && self.peek().is_any(&["any", "some", "all"])
        {
            return self.quantified(left, op);
        }
        Ok(left.binary(op, self.last_operand(level, context)?))
    }

    /// The operand to the right of an operator at `level`. Three of the levels do not associate.
    fn last_operand(&mut self, level: Level, context: Context) -> Parse<Expr> {
        let operand = self.operand(level, context)?;
        let associates = !matches!(level, Level::Is | Level::Comparison | Level::Membership);
        if !associates && self.next_level(context)? == Some(level) {
            return Err(self.syntax_error());
        }
        Ok(operand)
    }

    fn quantified(&mut self, left: Expr, op: BinaryOp) -> Parse<Expr> {
        let quantifier = self.advance();
        let BinaryOp::Compare(op) = op else {
            return Err(self.refusal_at(quantifier, "ANY and ALL after operators other than comparisons"));
        };
        let array = if self.at_subquery() {
            self.subquery(SubLink::List)?
        } else {
            self.expect("(")?;
            let array = self.expr()?;
            self.expect(")")?;
            array
        };
        let any = |op| Expr::Any { operand: Box::new(left), op, array: Box::new(array) };
        Ok(if quantifier.is("all") { Expr::Unary(UnaryOp::Not, any(op.negated()).into()) } else { any(op) })
    }

    fn is_test(&mut self, left: Expr, context: Context) -> Parse<Expr> {
        let word = self.advance();
        if !word.is("is") {
            return Ok(Expr::Is { operand: Box::new(left), negated: word.is("notnull"), test: IsTest::Null });
        }
        let negated = self.eat("not");
        if self.begins("distinct from")? {
            let op = if negated { BinaryOp::NotDistinctFrom } else { BinaryOp::DistinctFrom };
            return Ok(left.binary(op, self.last_operand(Level::Is, context)?));
        }
        if self.peek().is_any(&["unknown", "document", "json", "normalized", "nfc", "nfd", "nfkc", "nfkd"]) {
            return Err(self.refusal_of_word("IS"));
        }
        let tests = [("null", IsTest::Null), ("true", IsTest::True), ("false", IsTest::False)];
        match tests.into_iter().find(|(word, _)| context != Context::Restricted && self.eat(word)) {
            Some((_, test)) => Ok(Expr::Is { operand: Box::new(left), negated, test }),
            None => Err(self.syntax_error()),
        }
    }

    fn membership(&mut self, left: Expr) -> Parse<Expr> {
        let negated = self.eat("not");
        self.refuse(&[
            ("ilike", "ILIKE"),
            ("similar", "SIMILAR TO"),
            ("between symmetric", "BETWEEN SYMMETRIC"),
        ])?;
        if self.eat("in") {
            if self.at_subquery() {
                let any = Expr::Any {
                    operand: Box::new(left),
                    op: CompareOp::Eq,
                    array: self.subquery(SubLink::List)?.into(),
                };
                return Ok(if negated { Expr::Unary(UnaryOp::Not, any.into()) } else { any });
            }
            self.expect("(")?;
            let list = self.list(Self::expr)?;
            self.expect(")")?;
            return Ok(Expr::In { operand: Box::new(left), negated, list });
        }
        if self.eat("between") {
            self.eat("asymmetric");
            let low = Box::new(self.restricted_expr()?);
            self.expect("and")?;
            let high = Box::new(self.last_operand(Level::Membership, Context::General)?);
            return Ok(Expr::Between { operand: Box::new(left), negated, low, high });
        }
        self.expect("like")?;
        self.refuse_any(&["any", "some", "all"], "LIKE with ANY or ALL")?;
        let pattern = self.last_operand(Level::Membership, Context::General)?;
        self.refuse_any(&["escape"], "LIKE with ESCAPE")?;
        Ok(left.binary(if negated { BinaryOp::NotLike } else { BinaryOp::Like }, pattern))
    }
}

fn binary_op(symbol: &str) -> Option<BinaryOp> {
    Some(match symbol {
        "=" => BinaryOp::Compare(CompareOp::Eq),
        "<>" | "!=" => BinaryOp::Compare(CompareOp::Ne),
        "<" => BinaryOp::Compare(CompareOp::Lt),
        "<=" => BinaryOp::Compare(CompareOp::Le),
        ">" => BinaryOp::Compare(CompareOp::Gt),
        ">=" => BinaryOp::Compare(CompareOp::Ge),
        "+" => BinaryOp::Add,
        "-" => BinaryOp::Subtract,
        "*" => BinaryOp::Multiply,
        "/" => BinaryOp::Divide,
        "%" => BinaryOp::Modulo,
        "&" => BinaryOp::BitAnd,
        "|" => BinaryOp::BitOr,
        "#" => BinaryOp::BitXor,
        "<<" => BinaryOp::ShiftLeft,
        ">>" => BinaryOp::ShiftRight,
        "||" => BinaryOp::Concat,
        "->" => BinaryOp::JsonField,
        "->>" => BinaryOp::JsonFieldText,
        "@>" => BinaryOp::Contains,
        "<@" => BinaryOp::ContainedBy,
        "&&" => BinaryOp::Overlaps,
        "^" => BinaryOp::Power,
        "#>" => BinaryOp::JsonPath,
        "#>>" => BinaryOp::JsonPathText,
        "#-" => BinaryOp::JsonWithoutPath,
        "?" => BinaryOp::JsonHasKey,
        _ => return None,
    })
}
