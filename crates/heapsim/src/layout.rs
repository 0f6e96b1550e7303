//! Pages as text that fits a mail and gives readable diffs. docs/pages.md explains the notation.

mod heap;
mod index;

use heapsim_engine::{FileId, Index, Relation, Table, World, decode_inline};
use heapsim_page::{BlockNumber, Datum, Page, VmBits};
use heapsim_scenario::{IndexMethod, Type};

/// No line is longer, so that a mail can quote it.
const WIDTH: usize = 72;
/// A longer value is shown by its ends.
const MAX_VALUE_CHARS: usize = 10;

/// What a file's pages hold.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape<'a> {
    Heap(&'a Table),
    Index(&'a Index),
}

impl<'a> Shape<'a> {
    /// A table and its indexes.
    fn all_of(table: &'a Table) -> impl Iterator<Item = Self> {
        std::iter::once(Self::Heap(table)).chain(table.indexes.iter().map(|index| Self::Index(index)))
    }

    /// The relation stored in `file`, whether or not it has been committed.
    pub(crate) fn of_file(world: &'a World, file: FileId) -> Option<Self> {
        let tables = world.catalog().all_definitions().flat_map(Table::with_toast);
        tables.flat_map(|table| Self::all_of(table)).find(|shape| shape.file() == file)
    }

    pub(crate) fn name(self) -> &'a str {
        match self {
            Self::Heap(table) => &table.name,
            Self::Index(index) => &index.name,
        }
    }

    pub(crate) fn file(self) -> FileId {
        match self {
            Self::Heap(table) => table.file,
            Self::Index(index) => index.file,
        }
    }

    /// Whether its pages are PostgreSQL's, rather than a logical model of them.
    pub(crate) fn has_real_pages(self) -> bool {
        !matches!(self, Self::Index(index) if index.method != IndexMethod::Btree)
    }
}

/// Every committed table, each followed by its indexes and its TOAST table.
pub(crate) fn relations(world: &World) -> impl Iterator<Item = (Shape<'_>, &Relation)> {
    let shapes =
        world.catalog().committed_tables().flat_map(Table::with_toast).flat_map(|it| Shape::all_of(it));
    shapes.filter_map(|shape| Some((shape, world.storage().get(shape.file())?)))
}

pub(crate) fn draw_relation(shape: Shape<'_>, relation: &Relation) -> String {
    if relation.pages().next().is_none() {
        return format!("{}: no pages\n", shape.name());
    }
    let pages = relation.pages().map(|(block, page)| draw_page(shape, block, page, relation.vm().get(block)));
    pages.collect::<Vec<_>>().join("\n")
}

pub(crate) fn draw_page(shape: Shape<'_>, block: BlockNumber, page: &Page, map: VmBits) -> String {
    let mut lines = match shape {
        _ if page.is_new() => vec!["never initialised".into()],
        Shape::Heap(table) => heap::draw(table, block, page, map),
        Shape::Index(index) => index::draw(index, page),
    };
    lines[0] = format!("{} block {block}: {}", shape.name(), lines[0]);
    lines.iter().map(|line| fit(line.trim_end(), WIDTH) + "\n").collect()
}

/// Cuts `line` to `width` characters, ending it with `..` if any were lost.
pub(crate) fn fit(line: &str, width: usize) -> String {
    if line.chars().count() <= width {
        return line.into();
    }
    line.chars().take(width - 2).chain("..".chars()).collect()
}

fn show_value(ty: Type, datum: &Datum<'_>) -> String {
    let text = match decode_inline(ty, datum) {
        None => return "toasted".into(),
        Some(value) if value.is_null() => return "null".into(),
        Some(value) => ty.format(&value).replace(char::is_control, " "),
    };
    let chars: Vec<_> = text.chars().collect();
    if chars.len() <= MAX_VALUE_CHARS {
        return text;
    }
    format!("{}..{}", String::from_iter(&chars[..2]), String::from_iter(&chars[chars.len() - 4..]))
}

fn show_values<'a>(types: impl Iterator<Item = Type>, datums: impl Iterator<Item = Datum<'a>>) -> String {
    types.zip(datums).map(|(ty, datum)| show_value(ty, &datum)).collect::<Vec<_>>().join(",")
}

/// The names whose condition holds.
fn words<const N: usize>(names: [(bool, &str); N]) -> String {
    names.iter().filter(|(holds, _)| *holds).map(|(_, name)| *name).collect::<Vec<_>>().join(" ")
}

fn or_none(words: String) -> String {
    if words.is_empty() { "none".into() } else { words }
}
