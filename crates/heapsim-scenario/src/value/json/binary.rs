//! The stored form of `jsonb`.
//!
//! A container is a header word, one entry word for each child, and then the children's bytes. An object's
//! children are all of its keys followed by all of its values. A lone scalar is wrapped in an array.

use super::{Json, MAX_DEPTH};
use crate::Numeric;
use crate::value::codec::{VARLENA_HEADER, pad, varlena, word};

const SIZE_MASK: u32 = 0x0FFF_FFFF;

const IS_SCALAR: u32 = 0x1000_0000;
const IS_OBJECT: u32 = 0x2000_0000;
const IS_ARRAY: u32 = 0x4000_0000;

const KIND_MASK: u32 = 0x7000_0000;
const STRING: u32 = 0;
const NUMBER: u32 = 0x1000_0000;
const FALSE: u32 = 0x2000_0000;
const TRUE: u32 = 0x3000_0000;
const NULL: u32 = 0x4000_0000;
const CONTAINER: u32 = 0x5000_0000;

/// Set on an entry that holds where its child ends instead of how long it is.
const HAS_OFFSET: u32 = 0x8000_0000;
/// How often an entry does so.
const OFFSET_STRIDE: usize = 32;

/// Appends to a buffer in which the document starts at `origin`, from which alignment is counted.
struct Writer<'a> {
    out: &'a mut Vec<u8>,
    origin: usize,
}

impl Writer<'_> {
    fn container(&mut self, flags: u32, elements: &[Json], pairs: &[(String, Json)]) {
        pad(self.out, self.origin, 4);
        self.out.extend((flags | (elements.len() + pairs.len()) as u32).to_le_bytes());
        let (entries, count) = (self.out.len(), elements.len() + 2 * pairs.len());
        let data = entries + 4 * count;
        self.out.resize(data, 0);
        for position in 0..count {
            let start = self.out.len();
            let kind = match (elements.get(position), pairs.get(position)) {
                (Some(element), _) => self.child(element),
                (None, Some((key, _))) => self.string(key),
                (None, None) => self.child(&pairs[position - pairs.len()].1),
            };
            let end = self.out.len();
            let size = if position % OFFSET_STRIDE == 0 {
                HAS_OFFSET | (end - data) as u32
            } else {
                (end - start) as u32
            };
            self.out[entries + 4 * position..][..4].copy_from_slice(&(kind | size).to_le_bytes());
        }
    }

    fn string(&mut self, text: &str) -> u32 {
        self.out.extend(text.as_bytes());
        STRING
    }

    /// Writes a child and returns its kind.
    fn child(&mut self, json: &Json) -> u32 {
        match json {
            Json::Null => NULL,
            Json::Bool(false) => FALSE,
            Json::Bool(true) => TRUE,
            Json::String(text) => self.string(text),
            Json::Number(number) => {
                pad(self.out, self.origin, 4);
                varlena(self.out, |out| number.encode(out));
                NUMBER
            }
            Json::Array(elements) => {
                self.container(IS_ARRAY, elements, &[]);
                CONTAINER
            }
            Json::Object(pairs) => {
                self.container(IS_OBJECT, &[], pairs);
                CONTAINER
            }
        }
    }
}

fn read_container(bytes: &[u8], depth: usize) -> Option<Json> {
    let header = word(bytes, 0).filter(|_| depth < MAX_DEPTH)?;
    let count = (header & SIZE_MASK) as usize;
    let entries = if header & IS_OBJECT == 0 { count } else { 2 * count };
    let data = bytes.get(4 + 4 * entries..)?;
    let mut children = Vec::with_capacity(entries);
    let mut start = 0;
    for position in 0..entries {
        let entry = word(bytes, 4 + 4 * position)?;
        let end = (entry & SIZE_MASK) as usize + if entry & HAS_OFFSET == 0 { start } else { 0 };
        let (plain, aligned) = (data.get(start..end)?, data.get(start.next_multiple_of(4)..end));
        children.push(match entry & KIND_MASK {
            STRING => Json::String(str::from_utf8(plain).ok()?.to_owned()),
            NUMBER => Json::Number(Numeric::decode(aligned?.get(VARLENA_HEADER..)?)?),
            FALSE => Json::Bool(false),
            TRUE => Json::Bool(true),
            NULL => Json::Null,
            CONTAINER => read_container(aligned?, depth + 1)?,
            _ => return None,
        });
        start = end;
    }
    match header & !SIZE_MASK {
        IS_ARRAY => Some(Json::Array(children)),
        IS_OBJECT => {
            let values = children.split_off(count);
            let keys =
                children.into_iter().map(|key| if let Json::String(key) = key { Some(key) } else { None });
            keys.zip(values).map(|(key, value)| Some((key?, value))).collect::<Option<_>>().map(Json::Object)
        }
        flags if flags == IS_ARRAY | IS_SCALAR => children.pop(),
        _ => None,
    }
}

impl Json {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let mut writer = Writer { origin: out.len(), out };
        if self.is_scalar() {
            writer.container(IS_ARRAY | IS_SCALAR, std::slice::from_ref(self), &[]);
        } else {
            writer.child(self);
        }
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        read_container(bytes, 0)
    }
}
