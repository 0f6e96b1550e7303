//! Column values as tuples store them: alignment, null bitmaps and the varlena headers.

use std::borrow::Cow;

use crate::{Oid, pglz, read_u32};

/// The longest value that takes a one-byte header.
const MAX_SHORT_PAYLOAD: usize = 126;
/// The first two bytes of a pointer to a value stored out of line.
const EXTERNAL_HEADER: [u8; 2] = [0x01, 18];

/// How a column is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Attribute {
    /// Its width, which is 16 or at most 8; `None` for a varlena.
    pub width: Option<u8>,
    /// Its alignment in bytes.
    pub align: u8,
    /// Whether a short value may take a one-byte header, which `STORAGE PLAIN` forbids.
    pub packable: bool,
}

/// `varatt_external`: where a value stored out of line is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ToastPointer {
    /// The value's size before compression, with a four-byte header.
    pub raw_size: u32,
    /// The bytes in its chunks.
    pub stored_size: u32,
    /// Its `chunk_id`.
    pub value: Oid,
    /// The TOAST table.
    pub table: Oid,
}

impl ToastPointer {
    /// Bytes in a tuple, header included.
    pub const SIZE: usize = 18;

    /// Whether the chunks hold a compressed value.
    pub fn is_compressed(self) -> bool {
        self.stored_size + 4 < self.raw_size
    }
}

/// One stored value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Datum<'a> {
    /// No bytes, only a clear bit in the null bitmap.
    Null,
    /// A fixed-width value, zero-extended.
    Fixed(u64),
    /// A value of 16 bytes.
    Wide([u8; 16]),
    /// A varlena with a four-byte header. It gets a one-byte header where that is allowed.
    Plain(Cow<'a, [u8]>),
    /// A varlena that already has a one-byte header.
    Short(&'a [u8]),
    /// A compressed varlena: the raw size in four bytes, then pglz data.
    Compressed(Cow<'a, [u8]>),
    /// A varlena stored out of line.
    External(ToastPointer),
}

impl<'a> Datum<'a> {
    /// Whether it is null.
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// `VARSIZE_ANY`: a varlena's size with its present header.
    #[inline]
    pub fn varlena_size(&self) -> Option<usize> {
        match self {
            Self::Null | Self::Fixed(_) | Self::Wide(_) => None,
            Self::Plain(bytes) | Self::Compressed(bytes) => Some(4 + bytes.len()),
            Self::Short(bytes) => Some(1 + bytes.len()),
            Self::External(_) => Some(ToastPointer::SIZE),
        }
    }

    /// The content of a wide value, or of a varlena that is stored in line, decompressed. `None` for other values and for
    /// damaged ones.
    #[inline]
    pub fn payload(&self) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Plain(bytes) => Some(Cow::Borrowed(bytes)),
            Self::Short(bytes) => Some(Cow::Borrowed(bytes)),
            Self::Wide(bytes) => Some(Cow::Borrowed(bytes)),
            Self::Compressed(bytes) => {
                let (raw_size, data) = bytes.split_first_chunk()?;
                pglz::decompress(data, u32::from_le_bytes(*raw_size) as usize).map(Cow::Owned)
            }
            _ => None,
        }
    }

    /// The compressed form of an uncompressed varlena, if PostgreSQL would think it worth keeping.
    pub fn compress(&self) -> Option<Datum<'static>> {
        let raw: &[u8] = match self {
            Self::Plain(bytes) => bytes,
            Self::Short(bytes) => bytes,
            _ => return None,
        };
        let mut bytes = (raw.len() as u32).to_le_bytes().to_vec();
        bytes.extend(pglz::compress(raw)?);
        // The longer header and its alignment can cost more than a small gain saves.
        (4 + bytes.len() + 2 < raw.len()).then_some(Datum::Compressed(bytes.into()))
    }

    #[inline]
    fn packed(&self, attribute: Attribute) -> Option<&[u8]> {
        match self {
            Self::Short(bytes) => Some(bytes),
            Self::Plain(bytes) if attribute.packable && bytes.len() <= MAX_SHORT_PAYLOAD => Some(bytes),
            _ => None,
        }
    }

    /// Where this value starts and ends if the data before it ends at `at`.
    #[inline]
    fn extent(&self, attribute: Attribute, at: usize) -> (usize, usize) {
        let aligned = align(at, attribute);
        match (self, self.packed(attribute)) {
            (_, Some(bytes)) => (at, at + 1 + bytes.len()),
            (Self::Fixed(_) | Self::Wide(_), _) => {
                (aligned, aligned + usize::from(attribute.width.unwrap_or(0)))
            }
            (Self::Plain(bytes) | Self::Compressed(bytes), _) => (aligned, aligned + 4 + bytes.len()),
            (Self::External(_), _) => (at, at + ToastPointer::SIZE),
            _ => (at, at),
        }
    }

    /// The size of a tuple's data area that holds `datums`.
    #[inline]
    pub fn data_size(attributes: &[Attribute], datums: &[Self]) -> usize {
        datums.iter().zip(attributes).fold(0, |at, (datum, &attribute)| datum.extent(attribute, at).1)
    }

    /// Adds it to a tuple whose data area starts at an aligned place in `out`.
    #[inline(always)]
    pub(crate) fn append(&self, attribute: Attribute, out: &mut Vec<u8>) {
        match (self, attribute.width) {
            (Self::Null, _) => {}
            // Whole words are written and then cut, since a copy of a length not known here would be a call.
            (Self::Fixed(word), Some(width)) => {
                let start = align(out.len(), attribute);
                if start > out.len() {
                    out.extend_from_slice(&[0; 8]);
                    out.truncate(start);
                }
                out.extend_from_slice(&word.to_le_bytes());
                out.truncate(start + usize::from(width));
            }
            _ => self.append_varlena(attribute, out),
        }
    }

    fn append_varlena(&self, attribute: Attribute, out: &mut Vec<u8>) {
        let (start, end) = self.extent(attribute, out.len());
        out.reserve(end - out.len());
        out.resize(start, 0);
        match (self, self.packed(attribute)) {
            (_, Some(bytes)) => {
                out.push(((end - start) as u8) << 1 | 1);
                out.extend_from_slice(bytes);
            }
            (Self::Plain(bytes) | Self::Compressed(bytes), _) => {
                let kind = if matches!(self, Self::Compressed(_)) { 2 } else { 0 };
                out.extend_from_slice(&(((end - start) as u32) << 2 | kind).to_le_bytes());
                out.extend_from_slice(bytes);
            }
            (Self::Wide(bytes), _) => out.extend_from_slice(bytes),
            (Self::External(pointer), _) => {
                let words = [pointer.raw_size, pointer.stored_size, pointer.value.0, pointer.table.0];
                out.extend_from_slice(&EXTERNAL_HEADER);
                out.extend_from_slice(words.map(u32::to_le_bytes).as_flattened());
            }
            _ => {}
        }
    }

    /// Sets the bit of each value that is not null.
    pub(crate) fn fill_bitmap(datums: &[Self], bitmap: &mut [u8]) {
        for (column, _) in datums.iter().enumerate().filter(|(_, datum)| **datum != Self::Null) {
            bitmap[column / 8] |= 1 << (column % 8);
        }
    }
}

#[inline]
pub(crate) fn align(at: usize, attribute: Attribute) -> usize {
    let mask = usize::from(attribute.align) - 1;
    (at + mask) & !mask
}

/// Reads a tuple's values in order. It ends early where the bytes are damaged.
#[derive(Clone, Debug)]
pub struct Datums<'a, 'b> {
    attributes: &'b [Attribute],
    bitmap: Option<&'a [u8]>,
    data: &'a [u8],
    column: usize,
    at: usize,
}

impl<'a, 'b> Datums<'a, 'b> {
    #[inline]
    pub(crate) fn new(attributes: &'b [Attribute], bitmap: Option<&'a [u8]>, data: &'a [u8]) -> Self {
        Self { attributes, bitmap, data, column: 0, at: 0 }
    }

    #[inline]
    fn take(&mut self, start: usize, size: usize) -> Option<&'a [u8]> {
        self.at = start + size;
        self.data.get(start..self.at)
    }
}

/// The varlena that follows `at` in `data`, and its end.
fn read_varlena(data: &[u8], at: usize, attribute: Attribute) -> Option<(Datum<'_>, usize)> {
    // Padding is zero and a one-byte header never is, so the next byte tells them apart.
    let start = if *data.get(at)? == 0 { align(at, attribute) } else { at };
    let (first, take) = (*data.get(start)?, |size: usize| data.get(start..start + size));
    if first == EXTERNAL_HEADER[0] {
        let bytes = take(ToastPointer::SIZE)?;
        let [raw_size, stored_size, value, table] = [2, 6, 10, 14].map(|at| read_u32(bytes, at));
        let pointer = ToastPointer { raw_size, stored_size, value: Oid(value), table: Oid(table) };
        Some((Datum::External(pointer), start + ToastPointer::SIZE))
    } else if first & 1 == 1 {
        let size = usize::from(first >> 1);
        Some((Datum::Short(&take(size)?[1..]), start + size))
    } else {
        let size = (read_u32(take(4)?, 0) >> 2) as usize;
        let bytes = Cow::Borrowed(take(size)?.get(4..)?);
        Some((if first & 2 == 0 { Datum::Plain(bytes) } else { Datum::Compressed(bytes) }, start + size))
    }
}

impl<'a> Iterator for Datums<'a, '_> {
    type Item = Datum<'a>;

    #[inline(always)]
    fn nth(&mut self, skipped: usize) -> Option<Datum<'a>> {
        for _ in 0..skipped {
            let attribute = *self.attributes.get(self.column)?;
            match attribute.width.filter(|_| self.bitmap.is_none()) {
                Some(width) => {
                    (self.column, self.at) = (self.column + 1, align(self.at, attribute) + usize::from(width))
                }
                None => drop(self.next()?),
            }
        }
        self.next()
    }

    #[inline(always)]
    fn next(&mut self) -> Option<Datum<'a>> {
        let column = self.column;
        let attribute = *self.attributes.get(column)?;
        self.column += 1;
        if let Some(bitmap) = self.bitmap
            && bitmap.get(column / 8)? & 1 << (column % 8) == 0
        {
            return Some(Datum::Null);
        }
        let Some(width) = attribute.width else {
            let (datum, end) = read_varlena(self.data, self.at, attribute)?;
            self.at = end;
            return Some(datum);
        };
        let bytes = self.take(align(self.at, attribute), width.into())?;
        Some(bytes.try_into().map_or_else(|_| Datum::Fixed(read_word(bytes)), Datum::Wide))
    }
}

/// A fixed-width value, zero-extended.
#[inline(always)]
pub(crate) fn read_word(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => read_other_word(bytes),
    }
}

#[inline(never)]
fn read_other_word(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}
