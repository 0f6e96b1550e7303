//! Results as isolationtester prints them, which is libpq's `PQprint` with `|` between the fields.

use std::fmt::Write;

use heapsim_scenario::ResultSet;

/// Appends a result, with its footer and the empty line after it. One without columns prints nothing.
///
/// `PQprint` measures in bytes and knows nothing of types: a column is set flush right unless one of its
/// values does not look like a number.
pub fn write_rows(out: &mut String, result: &ResultSet) {
    let ResultSet { columns, rows } = result;
    if columns.is_empty() {
        return;
    }
    let mut layouts: Vec<Layout> =
        columns.iter().map(|it| Layout { width: it.name.len(), right: true }).collect();
    let mut cells = Vec::with_capacity(rows.len() * columns.len());
    for row in rows {
        for ((value, column), layout) in row.iter().zip(columns.iter()).zip(&mut layouts) {
            let cell = column.ty.format(value);
            layout.width = layout.width.max(cell.len());
            layout.right = layout.right && (cell.is_empty() || looks_numeric(cell.as_bytes()));
            cells.push(cell);
        }
    }

    write_line(out, &layouts, columns.iter().map(|column| column.name.as_str()));
    for layout in &layouts {
        push_times(out, '-', layout.width);
        out.push('+');
    }
    end_line(out);
    for row in cells.chunks(columns.len()) {
        write_line(out, &layouts, row.iter().map(String::as_str));
    }
    // Writing to a string cannot fail.
    let _ = writeln!(out, "({} row{})\n", rows.len(), if rows.len() == 1 { "" } else { "s" });
}

struct Layout {
    width: usize,
    right: bool,
}

/// Dates and strings such as `1 2` pass too, as they do in libpq.
fn looks_numeric(cell: &[u8]) -> bool {
    matches!(cell, [.., b'0'..=b'9'])
        && !matches!(cell, [b'e' | b'E', ..])
        && cell.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b' ' | b'-'))
}

fn write_line<'a>(out: &mut String, layouts: &[Layout], cells: impl Iterator<Item = &'a str>) {
    for (cell, layout) in cells.zip(layouts) {
        let padding = layout.width - cell.len();
        if layout.right {
            push_times(out, ' ', padding);
            out.push_str(cell);
        } else {
            out.push_str(cell);
            push_times(out, ' ', padding);
        }
        out.push('|');
    }
    end_line(out);
}

#[inline]
fn push_times(out: &mut String, letter: char, times: usize) {
    (0..times).for_each(|_| out.push(letter));
}

/// Turns the separator after the last field into a line end.
fn end_line(out: &mut String) {
    out.pop();
    out.push('\n');
}
