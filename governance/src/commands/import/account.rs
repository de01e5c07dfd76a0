//! What became of each record and of every other line.

use super::Plan;
use crate::code::Code;
use crate::legacy::prose::fenced;
use crate::output::{Report, table};
use crate::project::Project;
use crate::records::markdown::{Outline, literal};
use crate::records::scalars::{EntryId, WpId};
use crate::rules::{citations, denylist};
use crate::text::{count, digest, file_name, list, list_with, short};
use plumbline_findings::Finding;
use serde::Serialize;
use serde_json::json;
use std::collections::BTreeMap;

/// How many items a message lists. The kept file has them all.
const SHOWN: usize = 20;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Placement {
    Imported,
    /// An earlier import brought it.
    Present,
}

#[derive(Serialize)]
struct Item {
    kind: &'static str,
    id: String,
    file: String,
    line: usize,
    placement: Placement,
}

#[derive(Default)]
pub struct Account {
    items: Vec<Item>,
    pub stubs: Vec<WpId>,
    pub pending: Vec<EntryId>,
    pub findings: Vec<Finding>,
    /// Text that is in no record, with the name of its file.
    pub kept: Vec<(String, String)>,
    broken_citations: Vec<String>,
}

impl Account {
    pub fn enter(&mut self, kind: &'static str, id: String, file: String, line: usize, placement: Placement) {
        self.items.push(Item { kind, id, file, line, placement });
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty() && self.findings.is_empty()
    }

    pub fn check_citations(&mut self, project: &Project, markdown: &str, path: &str, place: &str) {
        for citation in Outline::parse(markdown, 1).citations {
            let cause = citations::resolve(project.files(), path, &citation).err();
            self.broken_citations.extend(cause.map(|cause| format!("{place}: {citation}: {cause}")));
        }
    }
}

/// Adds the file that keeps what is in no record, and returns the summary of the import.
pub fn close(plan: &mut Plan<'_>, is_dry_run: bool) -> Report {
    let (policy, mut account) = (&plan.project.records.policy, std::mem::take(&mut plan.account));
    let (mut findings, mut leftovers) = (Vec::new(), BTreeMap::new());
    for ledger in &mut plan.sources.ledgers {
        findings.append(&mut ledger.faults);
        let numbers: Vec<usize> = ledger.leftovers().map(|(number, _)| number).collect();
        let lines = ledger.leftovers().map(|(number, text)| match denylist::addresses(policy, text).is_empty() {
            true => format!("{number}: {text}"),
            false => format!("{number}: (not copied, since it names a denylisted address)"),
        });
        if !numbers.is_empty() {
            account.kept.push((file_name(&ledger.path).to_owned(), list_with(lines, "\n")));
            leftovers.insert(ledger.path.clone(), numbers);
        }
    }
    findings.append(&mut account.findings);
    if !account.broken_citations.is_empty() {
        let (all, shown) = (&account.broken_citations, list_with(account.broken_citations.iter().take(SHOWN), "\n"));
        let message = format!("{} cannot be resolved here\n{shown}", count(all.len(), "citation"));
        findings.push(Finding::warning(
            Code::ImportGap,
            message,
            "the gate does not check the citations of imported records",
        ));
        account.kept.push(("Citations that do not resolve".into(), all.join("\n")));
    }
    let kept: String =
        account.kept.iter().map(|(name, text)| format!("\n## {}\n\n{}\n", literal(name), fenced(text))).collect();
    let kept_path = policy.paths.ledger(&format!("imports/{}.md", short(&digest(&kept))));
    let is_news = account.items.iter().any(|item| item.placement == Placement::Imported) && !kept.is_empty();
    plan.files.extend(is_news.then(|| (kept_path.clone(), Some(format!("# What an import could not place\n{kept}")))));

    let mut tallies: BTreeMap<&str, [usize; 2]> = BTreeMap::new();
    account.items.iter().for_each(|item| tallies.entry(item.kind).or_default()[item.placement as usize] += 1);
    let rows = tallies.iter().map(|(kind, [new, old])| [kind.to_string(), new.to_string(), old.to_string()]);
    let mut lines = vec![table(["Records", "Imported", "Here already"], rows)];
    let unplaced = findings.iter().filter(|finding| finding.is_error()).count();
    lines.push(format!("{} could not be placed.", count(unplaced, "record")));
    for (lead, items) in [
        ("Pending", list(&account.pending)),
        ("Named but not in a roadmap, and so imported as stubs", list(&account.stubs)),
        ("Not read, since the name is not that of a ledger", list(plan.sources.passed_over.iter().take(SHOWN))),
    ] {
        lines.extend((!items.is_empty()).then(|| format!("{lead}: {items}.")));
    }
    lines
        .extend(leftovers.iter().map(|(path, numbers)| format!("In no record, of {path}: lines {}.", ranges(numbers))));
    lines.extend((is_news && !is_dry_run).then(|| format!("That text is kept in {kept_path}.")));
    lines.push(if is_dry_run { "Nothing was written." } else { "Check with:" }.into());
    let json = json!({
        "records": account.items,
        "unplaced": unplaced,
        "pending": account.pending,
        "stubs": account.stubs,
        "leftover_lines": leftovers,
        "not_read": plan.sources.passed_over,
        "written": plan.files.iter().filter(|_| !is_dry_run).map(|(path, _)| path).collect::<Vec<_>>(),
    });
    Report::new(lines.join("\n"), json).with(findings).then((!is_dry_run).then(|| "gate".into()))
}

/// "1-3, 7".
fn ranges(numbers: &[usize]) -> String {
    let runs = numbers.chunk_by(|a, b| b - a == 1);
    let shown = runs.clone().take(SHOWN).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        single => list(single),
    });
    list(shown.chain(runs.clone().nth(SHOWN).map(|_| "and more".into())))
}
