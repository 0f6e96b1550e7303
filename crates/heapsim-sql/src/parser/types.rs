//! Type names.

use heapsim_scenario::{Expr, Literal, SqlError, Type};

use super::names::class_of;
use super::{Parse, Parser};
use crate::keywords::Class;
use crate::lexer::{Kind, Token};

/// The longest `character(n)` that can be declared.
const MAX_CHARACTER_LENGTH: i64 = 10 << 20;

/// Key words that start the name of a type.
#[rustfmt::skip]
const TYPE_WORDS: [&str; 20] = [
    "bigint", "bit", "boolean", "char", "character", "dec", "decimal", "float", "int", "integer", "interval",
    "json", "national", "nchar", "numeric", "real", "smallint", "time", "timestamp", "varchar",
];

fn is_type_word(token: Token) -> bool {
    token.is_any(&TYPE_WORDS)
}

impl Parser<'_> {
    /// Whether `type 'constant'` is next, rather than a column or a call.
    pub(super) fn at_typed_constant(&self, class: Class) -> bool {
        let second = self.second();
        if class != Class::ColumnName {
            return second.kind == Kind::String || self.at("double precision");
        }
        let zone = second.is_any(&["with", "without"]) && self.after(second).is("time");
        let continues =
            second.is_any(&["(", "varying"]) || zone || (self.at("national") && is_type_word(second));
        is_type_word(self.peek()) && (second.kind == Kind::String || continues)
    }

    pub(super) fn typed_constant(&mut self) -> Parse<Expr> {
        // Here alone, `char` without a length is not `char(1)`.
        let unsized_char = self.second().kind == Kind::String;
        let ty = match self.scalar_type()? {
            Type::Char(_) if unsized_char => Type::Char(None),
            ty => ty,
        };
        let constant = self.string()?;
        Ok(Expr::Cast(Box::new(self.node(Expr::text(constant))?), ty))
    }

    pub(super) fn type_name(&mut self) -> Parse<Type> {
        let first = self.peek();
        self.refuse_any(&["setof"], "SETOF")?;
        let element = self.scalar_type()?;
        // PostgreSQL ignores the declared sizes and number of dimensions.
        let mut array = self.eat("array");
        if array && self.eat("[") {
            self.small_integer()?;
            self.expect("]")?;
        } else if !array {
            while self.eat("[") {
                array = true;
                if !self.at("]") {
                    self.small_integer()?;
                }
                self.expect("]")?;
            }
        }
        match element {
            _ if !array => Ok(element),
            _ if let Some(array) = element.array() => Ok(array),
            _ => Err(self.refusal_at(first, format!("type {}[]", first.text.to_ascii_lowercase()))),
        }
    }

    fn scalar_type(&mut self) -> Parse<Type> {
        let first = self.peek();
        let key_word = is_type_word(first);
        if !key_word && !matches!(class_of(first), Some(Class::Free | Class::FunctionName)) {
            return Err(self.syntax_error());
        }
        if self.eat("double precision") {
            return Ok(Type::Float8);
        }
        self.eat("pg_catalog .");
        let name = self.label()?;
        if !key_word && self.at(".") {
            return Err(self.refusal_at(first, "qualified type names"));
        }
        // The standard's spellings are key words; in quotes they name other types, or none.
        let ty = match (name.as_str(), key_word) {
            ("boolean", true) | ("bool", _) => Type::Bool,
            ("smallint", true) | ("int2", _) => Type::Int2,
            ("int" | "integer", true) | ("int4", _) => Type::Int4,
            ("bigint", true) | ("int8", _) => Type::Int8,
            ("char" | "character", true) if !self.eat("varying") => {
                return Ok(Type::Char(self.length(first, "char")?.or(Some(1))));
            }
            ("char" | "character", true) | ("varchar", _) => {
                return self.length(first, "varchar").map(Type::Varchar);
            }
            ("bpchar", _) => return self.length(first, "char").map(Type::Char),
            ("dec" | "decimal", true) | ("numeric", _) => return self.numeric(first),
            ("timestamp" | "timestamptz", _) if self.at("(") => {
                return Err(self.refusal("timestamp precision"));
            }
            ("timestamp", true) => self.time_zone()?,
            ("timestamp", false) => Type::Timestamp,
            ("timestamptz", _) => Type::TimestampTz,
            ("text", _) => Type::Text,
            ("real", true) | ("float4", _) => Type::Float4,
            ("float8", _) => Type::Float8,
            ("float", true) if !self.at("(") => Type::Float8,
            ("date", _) => Type::Date,
            ("uuid", _) => Type::Uuid,
            ("int4range", _) => Type::Int4Range,
            ("xid8", _) => Type::Xid8,
            ("bit", true) if !self.at("varying") => {
                return Ok(Type::Bit(self.length(first, "bit")?.or(Some(1))));
            }
            ("jsonb", _) => Type::Jsonb,
            ("bytea", _) => Type::Bytea,
            ("tid", _) => Type::Tid,
            ("xid", _) => Type::Xid,
            ("cid", _) => Type::Cid,
            ("oid", _) => Type::Oid,
            ("regclass", _) => Type::Regclass,
            ("point", _) => Type::Point,
            ("void", _) => Type::Void,
            _ if first.kind == Kind::QuotedName => {
                return Err(self.refusal_at(first, format!("type {}", first.text)));
            }
            _ => return Err(self.refusal_at(first, format!("type {name}"))),
        };
        if !key_word && self.at("(") {
            return Err(self.refusal(format!("modifiers on type {name}")));
        }
        Ok(ty)
    }

    fn time_zone(&mut self) -> Parse<Type> {
        let with = self.at("with time");
        if with || self.at("without time") {
            self.advance();
            self.expect("time zone")?;
        }
        Ok(if with { Type::TimestampTz } else { Type::Timestamp })
    }

    fn length(&mut self, first: Token, type_name: &str) -> Parse<Option<u32>> {
        if !self.eat("(") {
            return Ok(None);
        }
        let length = if is_type_word(first) { self.small_integer()?.into() } else { self.modifier()? };
        if !is_type_word(first) {
            self.refuse_any(&[","], "a second length")?;
        }
        self.expect(")")?;
        if length < 1 {
            self.reject_at(first, SqlError::new(format!("length for type {type_name} must be at least 1")));
        } else if length > MAX_CHARACTER_LENGTH {
            let message = format!("length for type {type_name} cannot exceed {MAX_CHARACTER_LENGTH}");
            self.reject_at(first, SqlError::new(message));
        }
        Ok(u32::try_from(length).ok())
    }

    fn numeric(&mut self, first: Token) -> Parse<Type> {
        if !self.at("(") {
            return Ok(Type::Numeric(None));
        }
        let problem = match self.parenthesized_list(Self::modifier)?[..] {
            [precision] | [precision, _] if !(1..=1000).contains(&precision) => {
                format!("NUMERIC precision {precision} must be between 1 and 1000")
            }
            [precision] => return Ok(Type::Numeric(Some((precision as u16, 0)))),
            [precision, scale @ -1000..=1000] => {
                return Ok(Type::Numeric(Some((precision as u16, scale as i16))));
            }
            [_, scale] => format!("NUMERIC scale {scale} must be between -1000 and 1000"),
            _ => "invalid NUMERIC type modifier".to_owned(),
        };
        self.reject_at(first, SqlError::new(problem));
        Ok(Type::Numeric(None))
    }

    /// A type's modifier. The grammar allows any expression here.
    fn modifier(&mut self) -> Parse<i64> {
        let first = self.peek();
        let negative = self.eat("-");
        let plain = self.peek().kind == Kind::Number && self.second().is_any(&[",", ")"]);
        match plain.then(|| self.small_integer()) {
            Some(Ok(value)) => Ok(if negative { -i64::from(value) } else { value.into() }),
            _ => Err(self.refusal_at(first, "type modifiers other than small integers")),
        }
    }

    /// An unsigned constant that fits `integer`. To the grammar, a larger one is not an integer at all.
    pub(super) fn small_integer(&mut self) -> Parse<i32> {
        let token = self.peek();
        if token.kind == Kind::Number
            && let Some(Literal::Int(value)) = crate::literal::number(token.text)
            && let Ok(value) = i32::try_from(value)
        {
            self.advance();
            return Ok(value);
        }
        Err(self.syntax_error())
    }
}
