//! psql's aligned format, plain and expanded.

use std::iter::repeat_n;

use heapsim_scenario::{Format, ResultSet, Value};

use super::cell::{Cell, Line};

/// Appends a result and the empty line after it. With `expanded`, as after `\x`, each field has a line.
pub fn write_rows(out: &mut String, result: &ResultSet, expanded: bool) {
    write_formatted(out, result, expanded, &Format::default());
}

fn footer(result: &ResultSet, format: &Format) -> String {
    let count = result.rows.len();
    if format.tuples_only || format.omits_footer {
        String::new()
    } else {
        format!("({count} row{})\n", if count == 1 { "" } else { "s" })
    }
}

fn texts<'a>(result: &'a ResultSet, row: &'a [Value], format: &'a Format) -> impl Iterator<Item = String> {
    row.iter()
        .zip(result.columns.iter())
        .map(|(value, column)| if value.is_null() { format.null.clone() } else { column.ty.format(value) })
}

fn write_unaligned(out: &mut String, result: &ResultSet, expanded: bool, format: &Format) {
    let names = || result.columns.iter().map(|it| it.name.as_str());
    if expanded {
        let record = |row: &Vec<Value>| {
            names().zip(texts(result, row, format)).map(|(name, text)| format!("{name}|{text}\n")).collect()
        };
        return out.push_str(&result.rows.iter().map(record).collect::<Vec<String>>().join("\n"));
    }
    if !format.tuples_only {
        out.extend([&names().collect::<Vec<_>>().join("|"), "\n"]);
    }
    for row in &result.rows {
        out.extend([&texts(result, row, format).collect::<Vec<_>>().join("|"), "\n"]);
    }
    out.push_str(&footer(result, format));
}

/// [`write_rows`], after `\pset`.
pub fn write_formatted(out: &mut String, result: &ResultSet, expanded: bool, format: &Format) {
    if format.is_unaligned {
        return write_unaligned(out, result, expanded, format);
    }
    let headings: Vec<Cell> = result.columns.iter().map(|column| Cell::new(&column.name)).collect();
    // Each row is formatted twice, to measure and to print, so that a large result is not held twice.
    let cells =
        |row: &Vec<Value>| -> Vec<Cell> { texts(result, row, format).map(|text| Cell::new(&text)).collect() };
    let mut widths: Vec<usize> = headings.iter().map(|it| if expanded { 0 } else { it.width() }).collect();
    for row in &result.rows {
        for (width, cell) in widths.iter_mut().zip(cells(row)) {
            *width = cell.width().max(*width);
        }
    }

    let count = result.rows.len();
    if expanded && count > 0 && !headings.is_empty() {
        let layout = RecordLayout::new(&headings, widths.into_iter().max().unwrap_or(0));
        for (index, row) in result.rows.iter().enumerate() {
            layout.write_rule(out, index + 1, format.tuples_only);
            layout.write_record(out, &headings, &cells(row));
        }
    } else {
        if !expanded {
            if !format.tuples_only {
                write_headings(out, &headings, &widths);
            }
            let right: Vec<bool> = result.columns.iter().map(|column| column.ty.is_numeric()).collect();
            for row in &result.rows {
                write_row(out, &cells(row), &widths, &right);
            }
        }
        out.push_str(&footer(result, format));
    }
    out.push('\n');
}

fn pad(out: &mut String, count: usize) {
    out.extend(repeat_n(' ', count));
}

fn height<'a>(cells: impl IntoIterator<Item = &'a Cell>) -> usize {
    cells.into_iter().map(|cell| cell.lines.len()).max().unwrap_or(0)
}

fn marker(cell: &Cell, index: usize) -> char {
    if cell.continues_after(index) { '+' } else { ' ' }
}

fn write_headings(out: &mut String, headings: &[Cell], widths: &[usize]) {
    let blank = Line::default();
    for index in 0..height(headings) {
        for (column, (heading, width)) in headings.iter().zip(widths).enumerate() {
            let line = heading.lines.get(index).unwrap_or(&blank);
            let spare = width - line.width;
            out.push_str(if column == 0 { " " } else { "| " });
            pad(out, spare / 2);
            out.push_str(&line.text);
            pad(out, spare.div_ceil(2));
            out.push(marker(heading, index));
        }
        out.push('\n');
    }
    let rules: Vec<String> = widths.iter().map(|&width| "-".repeat(width)).collect();
    out.push_str(&format!("-{}-\n", rules.join("-+-")));
}

fn write_row(out: &mut String, cells: &[Cell], widths: &[usize], right: &[bool]) {
    for index in 0..height(cells) {
        for (column, cell) in cells.iter().enumerate() {
            out.push_str(if column == 0 { " " } else { "| " });
            let mut spare = widths[column];
            if let Some(line) = cell.lines.get(index) {
                spare -= line.width;
                if right[column] {
                    pad(out, std::mem::take(&mut spare));
                }
                out.push_str(&line.text);
            }
            // The last column is padded only when a marker has to line up.
            if column + 1 < cells.len() || cell.continues_after(index) {
                pad(out, spare);
                out.push(marker(cell, index));
            }
        }
        out.push('\n');
    }
}

struct RecordLayout {
    heading_width: usize,
    value_width: usize,
}

impl RecordLayout {
    fn new(headings: &[Cell], value_width: usize) -> Self {
        Self { heading_width: headings.iter().map(Cell::width).max().unwrap_or(0), value_width }
    }

    fn write_rule(&self, out: &mut String, number: usize, tuples_only: bool) {
        if tuples_only && number == 1 {
            return;
        }
        // The label is laid over the start of the rule, and may be longer than it.
        let label = if tuples_only { String::new() } else { format!("-[ RECORD {number} ]") };
        let rule = format!("{}-+-{}", "-".repeat(self.heading_width), "-".repeat(self.value_width));
        out.push_str(&label);
        out.push_str(rule.get(label.len()..).unwrap_or_default());
        out.push('\n');
    }

    fn write_record(&self, out: &mut String, headings: &[Cell], cells: &[Cell]) {
        let blank = Line::default();
        for (heading, cell) in headings.iter().zip(cells) {
            for index in 0..height([heading, cell]) {
                let name = heading.lines.get(index).unwrap_or(&blank);
                out.push_str(&name.text);
                pad(out, self.heading_width - name.width);
                out.push(marker(heading, index));
                out.push('|');
                if let Some(line) = cell.lines.get(index) {
                    out.push(' ');
                    out.push_str(&line.text);
                    if cell.continues_after(index) {
                        pad(out, self.value_width - line.width);
                        out.push('+');
                    }
                }
                out.push('\n');
            }
        }
    }
}
