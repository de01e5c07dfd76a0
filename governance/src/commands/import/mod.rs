//! `import`: takes in ledgers that were kept by hand, and accounts for every line of them.

mod account;
mod documents;
mod goldens;
mod rows;
mod sources;

use crate::code::Code;
use crate::legacy::{Found, Ledger};
use crate::output::{Refusal, Report};
use crate::project::Project;
use crate::records::imported::Imported;
use crate::repo::writer::FileWrite;
use crate::text::pattern;
use account::{Account, Placement};
use anyhow::Result;
use plumbline_findings::Finding;
use sources::Sources;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Import {
    /// A folder that holds the ledgers, or single files of any name
    #[arg(value_name = "DIR_OR_FILE", required = true)]
    paths: Vec<PathBuf>,
    /// Print the summary, and write nothing
    #[arg(long)]
    dry_run: bool,
}

/// What an import has made of its sources so far.
struct Plan<'a> {
    project: &'a Project,
    sources: Sources,
    files: Vec<FileWrite>,
    account: Account,
}

/// A record, and the index of the ledger that it was found in.
type Sourced<T> = (usize, Found<T>);

impl Import {
    pub fn run(self) -> Result<Report> {
        let project = Project::open()?;
        let sources = Sources::find(&project, &self.paths)?;
        let mut plan = Plan { project: &project, sources, files: Vec::new(), account: Account::default() };
        let (mut work_packages, mut entries, mut rows) = (Vec::new(), Vec::new(), Vec::new());
        for (index, ledger) in plan.sources.ledgers.iter_mut().enumerate() {
            let contents = ledger.read();
            work_packages.extend(contents.work_packages.into_iter().map(|found| (index, found)));
            entries.extend(contents.entries.into_iter().map(|found| (index, found)));
            rows.extend(contents.rows.into_iter().map(|found| (index, found)));
        }
        documents::add(&mut plan, work_packages, entries)?;
        rows::add(&mut plan, rows)?;
        project.preview(&plan.files)?;
        // After the preview, because a golden that is imported in place may be unreadable until it is converted.
        goldens::add(&mut plan)?;
        if plan.account.is_empty() {
            let help = "the manual's page on importing gives the names and shapes of the files that are read";
            let nothing = Finding::error(Code::ImportUnplaced, "there is no record to import", help);
            let faults = plan.sources.ledgers.into_iter().flat_map(|ledger| ledger.faults);
            return Err(Refusal(faults.chain([nothing.in_file(&self.paths[0])]).collect()).into());
        }
        let report = account::close(&mut plan, self.dry_run);
        if !self.dry_run {
            project.write_unchecked(plan.files)?;
        }
        Ok(report)
    }
}

impl Plan<'_> {
    fn ledger<T>(&self, (index, _): &Sourced<T>) -> &Ledger {
        &self.sources.ledgers[*index]
    }

    /// The name of the file alone, since its folder may be anywhere on the machine.
    fn origin<T>(&self, sourced: &Sourced<T>) -> Imported {
        let from = format!("{}:{}", crate::text::file_name(&self.ledger(sourced).path), sourced.1.lines.start + 1);
        Imported { from, answered: false, stub: false }
    }

    fn settle<T>(&mut self, sourced: &Sourced<T>, kind: &'static str, id: impl ToString, placement: Placement) {
        let (path, line) = (self.ledger(sourced).path.clone(), sourced.1.lines.start + 1);
        self.account.enter(kind, id.to_string(), path, line, placement);
    }

    fn reject<T>(&mut self, (index, found): &Sourced<T>, cause: String) {
        let ledger = &mut self.sources.ledgers[*index];
        ledger.claim(found.lines.clone(), false);
        ledger.fault(found.lines.start, cause);
    }

    fn warn<T>(&mut self, sourced: &Sourced<T>, message: String, help: &str) {
        let warning = Finding::warning(Code::ImportGap, message, help);
        self.account.findings.push(warning.at(&self.ledger(sourced).path, sourced.1.lines.start + 1));
    }

    /// Markdown for the file at `path`, with its relative links leading where they did. Those that lead nowhere, and
    /// sections that do not exist, are noted.
    fn moved<T>(&mut self, sourced: &Sourced<T>, markdown: &str, path: &str) -> String {
        let original = self.sources.in_repository[sourced.0].as_deref();
        // Code spans and escapes are matched only to be passed over.
        let links = pattern!(r"`[^`]*`|\\.|\]\(([^()\s:/][^()\s:]*)\)");
        let relinked = links.replace_all(markdown, |link: &regex::Captures<'_>| {
            let Some((original, target)) = original.zip(link.get(1)) else { return link[0].to_owned() };
            let folder = &original[..original.len() - crate::text::file_name(original).len()];
            let base = if target.as_str().starts_with('#') { original } else { folder };
            format!("]({}{}{})", "../".repeat(path.matches('/').count()), base.replace(' ', "%20"), target.as_str())
        });
        let place = self.origin(sourced).from;
        self.account.check_citations(self.project, &relinked, path, &place);
        relinked.into_owned()
    }
}
