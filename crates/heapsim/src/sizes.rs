//! Finding the statements whose output depends on the block size.

use std::collections::BTreeMap;
use std::fmt;

use heapsim_page::BlockSize;

use crate::Outcome;

/// A query that does not print the same at every block size. It prints as the query and each of its outputs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SizeDependence {
    /// The line on which the query starts.
    pub line: u32,
    /// Its SQL.
    pub sql: String,
    /// In a spec, the number of the permutation, from 1.
    pub permutation: Option<u64>,
    /// Each different output, errors and notices included, with the sizes that give it.
    pub outputs: Vec<(Vec<BlockSize>, String)>,
}

/// Compares runs of one scenario at several block sizes, query by query.
pub fn size_dependences(outcomes: &[Outcome]) -> Vec<SizeDependence> {
    let mut printed = BTreeMap::new();
    for (at, outcome) in outcomes.iter().enumerate() {
        for piece in outcome.transcript.pieces() {
            let Some(origin) = piece.cause else { continue };
            let line = origin.lines.first().copied().unwrap_or(origin.last_line);
            let texts = printed.entry((piece.permutation, line, &origin.text));
            texts.or_insert_with(|| vec![String::new(); outcomes.len()])[at].push_str(piece.text);
        }
    }
    let dependences = printed.into_iter().map(|((permutation, line, sql), texts)| {
        let mut outputs: Vec<(Vec<BlockSize>, String)> = Vec::new();
        for (outcome, text) in outcomes.iter().zip(texts) {
            match outputs.iter_mut().find(|(_, other)| *other == text) {
                Some((sizes, _)) => sizes.push(outcome.block_size()),
                None => outputs.push((vec![outcome.block_size()], text)),
            }
        }
        SizeDependence {
            line,
            sql: sql.clone(),
            permutation: (permutation > 0).then_some(permutation),
            outputs,
        }
    });
    dependences.filter(|it| it.outputs.len() > 1).collect()
}

impl fmt::Display for SizeDependence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}", self.line)?;
        self.permutation.iter().try_for_each(|number| write!(f, ", permutation {number}"))?;
        writeln!(f, ": {}", self.sql)?;
        for (sizes, text) in &self.outputs {
            writeln!(f, "  at {}:", sizes.iter().map(BlockSize::to_string).collect::<Vec<_>>().join(", "))?;
            let text = if text.is_empty() { "(nothing)" } else { text.trim_end() };
            text.lines().try_for_each(|line| writeln!(f, "{}", format!("    {line}").trim_end()))?;
        }
        Ok(())
    }
}
