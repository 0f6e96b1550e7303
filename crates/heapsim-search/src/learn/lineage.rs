//! Naming a run, or a state in one, so that it can be made again.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

/// With the state that it is done in, this decides all of one act.
pub(crate) type ActSeed = u16;

/// Where a branch leaves the run of a seed, and what it does from there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Branch {
    pub(crate) after_moves: u32,
    pub(crate) acts: Vec<ActSeed>,
}

/// The run of a seed, or a branch of it. It is written `SEED` or `SEED/MOVES-ACT-ACT..`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lineage {
    pub(crate) root: u64,
    pub(crate) branch: Option<Branch>,
}

impl Lineage {
    /// The state of the run of `root` after so many moves.
    pub(crate) fn within(root: u64, after_moves: u32) -> Self {
        Self { root, branch: Some(Branch { after_moves, acts: Vec::new() }) }
    }

    /// The seed of the run that it is, or that it comes from.
    pub fn root(&self) -> u64 {
        self.root
    }

    /// Its seed, if it is no branch.
    pub fn seed(&self) -> Option<u64> {
        self.branch.is_none().then_some(self.root)
    }

    /// How many acts it has.
    pub(crate) fn acts(&self) -> usize {
        self.branch.as_ref().map_or(0, |it| it.acts.len())
    }

    /// The state one act or one move earlier, if there is one.
    pub(crate) fn before(&self) -> Option<Self> {
        let mut branch = self.branch.clone()?;
        if branch.acts.pop().is_none() {
            // A state after no moves would be that of a miniature.
            branch.after_moves = branch.after_moves.checked_sub(1).filter(|it| *it > 0)?;
        }
        Some(Self { root: self.root, branch: Some(branch) })
    }

    /// This branch with one more act.
    pub(crate) fn then(&self, act: ActSeed) -> Self {
        let longer = |it: &Branch| Branch { acts: [&it.acts[..], &[act]].concat(), ..*it };
        Self { root: self.root, branch: self.branch.as_ref().map(longer) }
    }
}

impl From<u64> for Lineage {
    fn from(root: u64) -> Self {
        Self { root, branch: None }
    }
}

impl fmt::Display for Lineage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.root)?;
        let Some(Branch { after_moves, acts }) = &self.branch else { return Ok(()) };
        write!(f, "/{after_moves}")?;
        acts.iter().try_for_each(|act| write!(f, "-{act}"))
    }
}

impl FromStr for Lineage {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Some((root, branch)) = text.split_once('/') else { return text.parse::<u64>().map(Self::from) };
        let mut parts = branch.split('-');
        let after_moves = parts.next().unwrap_or_default().parse()?;
        let acts = parts.map(str::parse).collect::<Result<_, _>>()?;
        Ok(Self { root: root.parse()?, branch: Some(Branch { after_moves, acts }) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lineage_reads_as_it_prints() {
        for text in ["7", "7/3", "18446744073709551615/0-1-65535"] {
            assert_eq!(text.parse::<Lineage>().unwrap().to_string(), text);
        }
        assert!(
            ["", "7/", "7/3-", "/3-4", "7/3-65536", "7/3/4"].iter().all(|it| it.parse::<Lineage>().is_err())
        );
    }
}
