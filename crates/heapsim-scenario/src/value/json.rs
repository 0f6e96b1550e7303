//! `jsonb` documents and the operations on them.

mod binary;
mod edit;
mod read;

use std::cmp::Ordering;
use std::fmt::{self, Display, Formatter, Write};

use crate::print::commas;
use crate::{Numeric, SqlError, SqlResult, Value};

/// The deepest nesting that is modelled. It keeps the recursive operations within a small stack.
const MAX_DEPTH: usize = 100;
/// `JGIN_MAXLENGTH`: GIN files a longer string or number under its hash.
const MAX_GIN_KEY_LENGTH: usize = 125;

/// A `jsonb` document.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Json {
    /// `null`
    Null,
    /// A string.
    String(String),
    /// A number.
    Number(Numeric),
    /// `true` or `false`
    Bool(bool),
    /// An array.
    Array(Vec<Json>),
    /// An object. Keys are distinct, and ordered by length and then by bytes, as they are stored.
    Object(Vec<(String, Json)>),
}

fn key_order(left: &str, right: &str) -> Ordering {
    left.len().cmp(&right.len()).then_with(|| left.cmp(right))
}

fn too_deep() -> SqlError {
    SqlError::unsupported(format!("jsonb nested more than {MAX_DEPTH} deep"))
}

fn first_difference(mut orders: impl Iterator<Item = Ordering>) -> Ordering {
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

impl Json {
    /// An object of these pairs. Of two with the same key, the later wins.
    pub(crate) fn object(mut pairs: Vec<(String, Json)>) -> Self {
        pairs.reverse();
        pairs.sort_by(|left, right| key_order(&left.0, &right.0));
        pairs.dedup_by(|left, right| left.0 == right.0);
        Self::Object(pairs)
    }

    /// The document as a value, unless it has grown beyond what is modelled.
    pub(crate) fn into_value(self) -> SqlResult<Value> {
        if self.depth() > MAX_DEPTH {
            return Err(too_deep());
        }
        super::check_size(self.size())?;
        Ok(Value::Jsonb(self.into()))
    }

    fn children(&self) -> impl Iterator<Item = &Json> {
        let (elements, pairs): (&[_], &[_]) = match self {
            Self::Array(elements) => (elements, &[]),
            Self::Object(pairs) => (&[], pairs),
            _ => (&[], &[]),
        };
        elements.iter().chain(pairs.iter().map(|pair| &pair.1))
    }

    fn depth(&self) -> usize {
        usize::from(!self.is_scalar()) + self.children().map(Self::depth).max().unwrap_or(0)
    }

    /// Roughly the memory it takes.
    fn size(&self) -> usize {
        let text = match self {
            Self::String(text) => text.len(),
            Self::Object(pairs) => pairs.iter().map(|pair| pair.0.len()).sum(),
            _ => 0,
        };
        size_of::<Self>() + text + self.children().map(Self::size).sum::<usize>()
    }

    fn is_scalar(&self) -> bool {
        !matches!(self, Self::Array(_) | Self::Object(_))
    }

    /// Its kind's rank in the btree order, and its name in messages.
    pub(crate) fn kind(&self) -> (u8, &'static str) {
        match self {
            Self::Null => (0, "null"),
            Self::String(_) => (1, "string"),
            Self::Number(_) => (2, "numeric"),
            Self::Bool(_) => (3, "boolean"),
            Self::Array(_) => (4, "array"),
            Self::Object(_) => (5, "object"),
        }
    }

    /// The btree order of whole documents.
    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        // A lone scalar is stored as an array of one, which puts the empty array before it.
        match (self, other) {
            (Self::Array(elements), scalar) if elements.is_empty() && scalar.is_scalar() => Ordering::Less,
            (scalar, Self::Array(elements)) if elements.is_empty() && scalar.is_scalar() => Ordering::Greater,
            _ => self.compare_nested(other),
        }
    }

    fn compare_nested(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::String(left), Self::String(right)) => left.cmp(right),
            (Self::Number(left), Self::Number(right)) => left.compare(right),
            (Self::Bool(left), Self::Bool(right)) => left.cmp(right),
            (Self::Array(left), Self::Array(right)) => {
                let orders = left.iter().zip(right).map(|(left, right)| left.compare_nested(right));
                left.len().cmp(&right.len()).then_with(|| first_difference(orders))
            }
            (Self::Object(left), Self::Object(right)) => {
                let orders =
                    left.iter().zip(right).map(|(l, r)| l.0.cmp(&r.0).then_with(|| l.1.compare_nested(&r.1)));
                left.len().cmp(&right.len()).then_with(|| first_difference(orders))
            }
            _ => self.kind().0.cmp(&other.kind().0),
        }
    }

    /// The same document with no trailing zeros in its numbers.
    pub(crate) fn trimmed(&self) -> Self {
        match self {
            Self::Number(number) => Self::Number(number.trimmed()),
            Self::Array(elements) => Self::Array(elements.iter().map(Self::trimmed).collect()),
            Self::Object(pairs) => {
                Self::Object(pairs.iter().map(|(key, it)| (key.clone(), it.trimmed())).collect())
            }
            _ => self.clone(),
        }
    }

    /// `self -> key`
    pub(crate) fn field(&self, key: &str) -> Option<&Self> {
        let Self::Object(pairs) = self else { return None };
        pairs.binary_search_by(|pair| key_order(&pair.0, key)).ok().map(|at| &pairs[at].1)
    }

    /// `self -> index`, where a negative index counts from the end.
    pub(crate) fn element(&self, index: i64) -> Option<&Self> {
        let elements = match self {
            Self::Array(elements) => elements,
            Self::Object(_) => return None,
            scalar => std::slice::from_ref(scalar),
        };
        elements.get(usize::try_from(if index < 0 { index + elements.len() as i64 } else { index }).ok()?)
    }

    /// What `->>` makes of it.
    pub(crate) fn to_text(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::String(text) => Value::text(text.as_str()),
            _ => Value::text(self.to_string()),
        }
    }

    /// `self @> other`
    pub(crate) fn contains(&self, other: &Self) -> bool {
        match self {
            // Only at the top may an array contain a bare scalar.
            Self::Array(elements) if other.is_scalar() => elements.iter().any(|it| it.contains_nested(other)),
            _ => self.contains_nested(other),
        }
    }

    fn contains_nested(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Array(have), Self::Array(wanted)) => {
                wanted.iter().all(|wanted| have.iter().any(|it| it.contains_nested(wanted)))
            }
            (Self::Object(_), Self::Object(wanted)) => wanted
                .iter()
                .all(|(key, wanted)| self.field(key).is_some_and(|it| it.contains_nested(wanted))),
            _ => self.compare_nested(other).is_eq(),
        }
    }

    /// `self || other`
    pub(crate) fn concat(&self, other: &Self) -> Self {
        fn elements(json: &Json) -> &[Json] {
            if let Json::Array(elements) = json { elements } else { std::slice::from_ref(json) }
        }
        match (self, other) {
            (Self::Object(left), Self::Object(right)) => Self::object([&left[..], right].concat()),
            _ => Self::Array([elements(self), elements(other)].concat()),
        }
    }

    /// `jsonb_set`
    pub(crate) fn with_path_set(&self, path: &[Value], new: &Self, create: bool) -> SqlResult<Self> {
        if self.is_scalar() {
            return Err(SqlError::new("cannot set path in scalar"));
        }
        let mut result = self.clone();
        if !create && self.children().next().is_none() {
            return Ok(result);
        }
        let mut target = &mut result;
        for (position, step) in (1..).zip(path) {
            let bad_step = |why: &str| SqlError::new(format!("path element at position {position} is {why}"));
            let step = step.as_text().ok_or_else(|| bad_step("null"))?;
            let is_last = position == path.len();
            let may_add = create && is_last;
            target = match target {
                Self::Object(pairs) => match pairs.binary_search_by(|pair| key_order(&pair.0, step)) {
                    Ok(at) => &mut pairs[at].1,
                    Err(at) if may_add => &mut pairs.insert_mut(at, (step.to_owned(), Self::Null)).1,
                    Err(_) => break,
                },
                Self::Array(elements) => {
                    let index: i32 = step
                        .trim_start()
                        .parse()
                        .map_err(|_| bad_step(&format!("not an integer: \"{step}\"")))?;
                    let length = elements.len() as i64;
                    match i64::from(index) + if index < 0 { length } else { 0 } {
                        at if (0..length).contains(&at) => &mut elements[at as usize],
                        at if may_add => elements.insert_mut(at.clamp(0, length) as usize, Self::Null),
                        _ => break,
                    }
                }
                _ => break,
            };
            if is_last {
                target.clone_from(new);
            }
        }
        Ok(result)
    }

    /// Appends every key and scalar, as text that equal scalars share. A string is marked, so `"2"` is not `2`.
    /// As in `jsonb_ops`, a string counts as a key unless it is an object's value.
    pub(crate) fn collect_keys(&self, keys: &mut Vec<Value>) {
        let key = |text: &str| gin_key("key", text);
        match self {
            Self::String(text) => keys.push(key(text)),
            Self::Array(elements) => elements.iter().for_each(|element| element.collect_keys(keys)),
            Self::Object(pairs) => {
                for (name, value) in pairs {
                    keys.push(key(name));
                    match value {
                        Self::String(text) => keys.push(gin_key("string", text)),
                        _ => value.collect_keys(keys),
                    }
                }
            }
            scalar => keys.push(gin_key("scalar", &scalar.trimmed().to_string())),
        }
    }
}

fn gin_key(kind: &str, text: &str) -> Value {
    if text.len() > MAX_GIN_KEY_LENGTH {
        return Value::text(format!("hashed {kind} {:x}", md5::compute(text)));
    }
    Value::text(format!("{kind} {text}"))
}

fn string_literal(text: &str) -> impl Display {
    fmt::from_fn(move |f| {
        f.write_char('"')?;
        for c in text.chars() {
            match c {
                '"' | '\\' => write!(f, "\\{c}"),
                '\u{8}' => f.write_str("\\b"),
                '\u{c}' => f.write_str("\\f"),
                '\n' => f.write_str("\\n"),
                '\r' => f.write_str("\\r"),
                '\t' => f.write_str("\\t"),
                ..' ' => write!(f, "\\u{:04x}", u32::from(c)),
                _ => f.write_char(c),
            }?;
        }
        f.write_char('"')
    })
}

impl Display for Json {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::String(text) => string_literal(text).fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Bool(value) => value.fmt(f),
            Self::Array(elements) => write!(f, "[{}]", commas(elements)),
            Self::Object(pairs) => {
                let pairs = pairs
                    .iter()
                    .map(|(key, it)| fmt::from_fn(move |f| write!(f, "{}: {it}", string_literal(key))));
                write!(f, "{{{}}}", commas(pairs))
            }
        }
    }
}
