//! The names that PostgreSQL chooses for indexes.

use heapsim_scenario::{Name, Reply, SqlError, SqlResult};
use heapsim_storage::Cx;

const MAX_NAME_BYTES: usize = 63;

/// `table_columns_label`, with the longer of the first two parts cut until it fits.
pub(super) fn object_name<'a>(mut table: &'a str, mut columns: &'a str, label: &str) -> Name {
    let separators = 1 + usize::from(!columns.is_empty());
    while table.len() + columns.len() + separators + label.len() > MAX_NAME_BYTES {
        let longer = if table.len() > columns.len() { &mut table } else { &mut columns };
        *longer = &longer[..longer.floor_char_boundary(longer.len() - 1)];
    }
    if columns.is_empty() { format!("{table}_{label}") } else { format!("{table}_{columns}_{label}") }
}

/// The first of `base`, `base1`, `base2` and so on that `is_free` accepts, after `shape` has been applied.
pub(super) fn numbered(base: &str, shape: impl Fn(&str) -> Name, is_free: impl Fn(&Name) -> bool) -> Name {
    let candidates =
        (0_u32..).map(|number| if number == 0 { shape(base) } else { shape(&format!("{base}{number}")) });
    candidates.into_iter().find(is_free).expect("there are more numbers than names")
}

pub(super) fn choose_index_name<'a>(
    cx: &Cx<'_>,
    table: &str,
    columns: impl Iterator<Item = &'a str>,
    label: &str,
) -> Name {
    let mut distinct: Vec<Name> = Vec::new();
    for column in columns {
        distinct.push(numbered(column, str::to_owned, |name| !distinct.contains(name)));
    }
    let columns = distinct.join("_");
    numbered(label, |label| object_name(table, &columns, label), |name| !is_taken(cx, name))
}

fn is_taken(cx: &Cx<'_>, name: &str) -> bool {
    cx.db.catalog.find(cx.id, name).is_some() || cx.db.catalog.pageless(cx.id, name).is_some()
}

/// Says whether a relation called `name` is to be created.
pub(crate) fn claim_name(cx: &mut Cx<'_>, name: &str, if_not_exists: bool) -> SqlResult<bool> {
    let taken = format!("relation \"{name}\" already exists");
    match is_taken(cx, name) {
        true if if_not_exists => cx.reply(Reply::Notice(format!("{taken}, skipping"))),
        true => return Err(SqlError::new(taken)),
        false if cx.db.catalog.is_claimed(cx.id, name) => {
            return Err(SqlError::unsupported("two open transactions creating relations with one name"));
        }
        false => return Ok(true),
    }
    Ok(false)
}
