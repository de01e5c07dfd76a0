//! `wp rename-test`: follows a test to its new name, in every work package that names it.

use crate::code::Code;
use crate::commands::stated;
use crate::output::{Report, refusal};
use crate::project::Project;
use crate::rules::test_names::is_renamed;
use crate::text::list;
use anyhow::Result;
use plumbline_findings::Finding;
use serde_json::json;

#[derive(clap::Args)]
pub struct RenameTest {
    /// The name as work packages have it
    #[arg(value_parser = stated)]
    old: String,
    /// The name that the test has now
    #[arg(value_parser = stated)]
    new: String,
}

impl RenameTest {
    pub fn run(self, project: &Project) -> Result<Report> {
        let Self { old, new } = &self;
        let rename = |tests: &mut Vec<String>| {
            tests.iter_mut().filter(|test| *test == old).for_each(|test| test.clone_from(new))
        };
        let (mut files, mut ids) = (Vec::new(), Vec::new());
        for wp in project.records.all_work_packages().filter(|wp| wp.front.tests.contains(old)) {
            let (mut tests, mut receipts) = (wp.front.tests.clone(), wp.front.receipts.clone());
            rename(&mut tests);
            receipts.iter_mut().for_each(|receipt| rename(&mut receipt.tests));
            let fields = json!({ "tests": tests, "receipt": (!receipts.is_empty()).then_some(receipts) });
            files.push((wp.path.clone(), Some(wp.with_front(&fields, &[])?)));
            ids.push(wp.id);
        }
        if ids.is_empty() {
            let message = format!("no work package names the test `{old}`");
            return Err(refusal(Finding::error(Code::WpTest, message, "give the name as it stands in `tests`")));
        }
        project.write(files)?;
        let is_free = is_renamed(old, (&project.records, project.head()), new, (&project.records, project.files()));
        let doubt = (!is_free).then(|| {
            let message = format!("`{new}` is not `{old}` of the last commit under a new name");
            let help = "put this in the commit that renames the test. If it is another test, the change needs approval";
            Finding::warning(Code::WpTest, message, help)
        });
        let report = Report::new(format!("Renamed it in {}.", list(&ids)), json!({ "work_packages": ids }));
        Ok(report.with(doubt.into_iter().collect()))
    }
}
