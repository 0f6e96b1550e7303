//! Printing queries, psql scripts and isolationtester specs.

use std::fmt::{self, Display, Formatter, Write};

use super::{commas, joined, on_off};
use crate::{Blocker, CopyFrom, Launch, Query, Script, ScriptItem, Spec, Statement};

/// The width at which a permutation is continued on the next line.
const PERMUTATION_WIDTH: usize = 72;

impl Display for Query {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.origin {
            Some(origin) => f.write_str(&origin.text),
            None if self.statements.is_empty() => f.write_str(";"),
            None => write!(f, "{};", joined(&*self.statements, "; ")),
        }
    }
}

impl Display for Script {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.items.iter().try_for_each(|item| match item {
            ScriptItem::Query(query) => write_script_query(f, query),
            ScriptItem::Echo(text) => write_echo(f, text),
            ScriptItem::Format(_) | ScriptItem::Message(_) | ScriptItem::Skipped(..) => Ok(()),
            ScriptItem::Expanded(expanded) => writeln!(f, "\\x {}", on_off(*expanded)),
        })
    }
}

fn write_script_query(f: &mut Formatter<'_>, query: &Query) -> fmt::Result {
    if query.statements.len() > 1 {
        // After a plain semicolon psql would send each statement in a transaction of its own.
        writeln!(f, "{};", joined(&*query.statements, "\\; "))?;
    } else {
        writeln!(f, "{query}")?;
    }
    query.statements.iter().try_for_each(|statement| match statement {
        Statement::Copy(copy) => writeln!(f, "{}\\.", copy.data()),
        _ => Ok(()),
    })
}

impl CopyFrom {
    /// The rows in COPY's text format, without the line that ends them.
    pub fn data(&self) -> String {
        let field = |field: &Option<String>| match field {
            None => "\\N".to_owned(),
            Some(text) => {
                text.replace('\\', "\\\\").replace('\t', "\\t").replace('\n', "\\n").replace('\r', "\\r")
            }
        };
        self.rows.iter().map(|row| format!("{}\n", joined(row.iter().map(field), "\t"))).collect()
    }
}

fn write_echo(f: &mut Formatter<'_>, text: &str) -> fmt::Result {
    let is_special = |c: char| c.is_control() || "'\"`\\:".contains(c);
    if text.is_empty() {
        writeln!(f, "\\echo")
    } else if text.contains(is_special) || text.starts_with("-n") || text.split(' ').any(str::is_empty) {
        writeln!(f, "\\echo '{}'", text.replace('\\', "\\\\").replace('\'', "''").replace('\n', "\\n"))
    } else {
        writeln!(f, "\\echo {text}")
    }
}

/// The name of a session or step, in quotes if isolationtester needs them.
fn spec_name(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !matches!(name, "notices" | "permutation" | "session" | "setup" | "step" | "teardown");
    if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// isolationtester ends a block at the first `}`, even inside quotes, so any such brace is respelled
/// as an escape.
fn without_closing_braces(sql: &str) -> String {
    let mut out = String::with_capacity(sql.len());
    let mut rest = sql;
    while let Some(start) = rest.find(['\'', '"']) {
        let quote = char::from(rest.as_bytes()[start]);
        let mut end = start;
        // A doubled quote reads as two quoted runs that touch.
        while rest[end..].starts_with(quote) {
            end = rest[end + 1..].find(quote).map_or(rest.len(), |length| end + length + 2);
        }
        out.push_str(&rest[..start]);
        let token = &rest[start..end];
        if token.contains('}') {
            let (prefix, brace) = if quote == '"' { ("U&", "\\007D") } else { ("E", "\\x7D") };
            out.push_str(prefix);
            out.push_str(&token.replace('\\', "\\\\").replace('}', brace));
        } else {
            out.push_str(token);
        }
        rest = &rest[end..];
    }
    out + rest
}

fn write_block(f: &mut Formatter<'_>, label: &str, query: &Query) -> fmt::Result {
    if let [statement @ Statement::Copy(copy)] = &*query.statements {
        return writeln!(f, "{label} {{ {statement};\n{}\\.\n}}", copy.data().replace('}', "\\175"));
    }
    let mut sql = query.to_string();
    if sql.contains('}') {
        sql = without_closing_braces(&joined(&*query.statements, "; ").to_string()) + ";";
    }
    writeln!(f, "{label} {{ {sql} }}")
}

impl Spec {
    fn launch_text(&self, launch: &Launch) -> String {
        let name = |id| spec_name(&self.step(id).name);
        let blocker = |blocker: &Blocker| match *blocker {
            Blocker::Once => "*".to_owned(),
            Blocker::Step(other) => name(other),
            Blocker::Notices(other, count) => format!("{} notices {count}", name(other)),
        };
        if launch.blockers.is_empty() {
            name(launch.step)
        } else {
            format!("{}({})", name(launch.step), commas(launch.blockers.iter().map(blocker)))
        }
    }

    fn write_permutation(&self, f: &mut Formatter<'_>, launches: &[Launch]) -> fmt::Result {
        let mut line = "permutation".to_owned();
        for text in launches.iter().map(|launch| self.launch_text(launch)) {
            if line.len() + 1 + text.len() > PERMUTATION_WIDTH {
                writeln!(f, "{line}")?;
                " ".clone_into(&mut line);
            }
            write!(line, " {text}")?;
        }
        writeln!(f, "{line}")
    }
}

impl Display for Spec {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.setup.iter().try_for_each(|query| write_block(f, "setup", query))?;
        self.teardown.iter().try_for_each(|query| write_block(f, "teardown", query))?;
        for session in &self.sessions {
            writeln!(f, "\nsession {}", spec_name(&session.name))?;
            session.setup.iter().try_for_each(|query| write_block(f, "setup", query))?;
            for step in &session.steps {
                write_block(f, &format!("step {}", spec_name(&step.name)), &step.query)?;
            }
            session.teardown.iter().try_for_each(|query| write_block(f, "teardown", query))?;
        }
        if !self.permutations.is_empty() {
            writeln!(f)?;
        }
        self.permutations.iter().try_for_each(|launches| self.write_permutation(f, launches))
    }
}
