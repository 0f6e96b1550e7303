//! The `--html` option.

use std::path::PathBuf;

use heapsim::{Finding, Html, Simulator};

use crate::console::{Failure, note};

#[derive(clap::Args)]
pub(crate) struct HtmlFile {
    /// Draws the result as one web page, which needs no other file
    #[arg(id = "html", long, value_name = "FILE")]
    path: Option<PathBuf>,
}

impl HtmlFile {
    /// Refuses a path that is sure to fail, before a long search rather than after it.
    pub(crate) fn check(&self) -> Result<(), Failure> {
        let Some(path) = &self.path else { return Ok(()) };
        let folder = path.parent().filter(|it| !it.as_os_str().is_empty() && !it.is_dir());
        let problem = match folder {
            Some(folder) => format!("there is no folder {}", folder.display()),
            None if path.is_dir() => "it is a folder".into(),
            None => return Ok(()),
        };
        Err(Failure(format!("cannot write {}: {problem}", path.display())))
    }

    pub(crate) fn is_wanted(&self) -> bool {
        self.path.is_some()
    }

    /// Writes the page that `draw` makes, if one was asked for.
    pub(crate) fn write(&self, draw: impl FnOnce() -> Html) -> Result<(), Failure> {
        let Some(path) = &self.path else { return Ok(()) };
        draw().write(path)?;
        note(format_args!("heapsim: wrote {}", path.display()));
        Ok(())
    }

    /// Writes the page for a search: what it found, if anything, and its summary.
    pub(crate) fn write_search(
        &self,
        title: &str,
        finding: Option<&Finding>,
        summary: &str,
    ) -> Result<(), Failure> {
        let case = finding.map(Finding::case).filter(|_| self.is_wanted());
        let replayed = case.map(|case| Simulator::new().replay(case)).transpose()?;
        let page = Html::new(title);
        self.write(|| match case.zip(replayed) {
            Some((case, outcome)) => page.timeline(&outcome).text(case.text()).text(summary),
            None => page.text(summary),
        })
    }
}
