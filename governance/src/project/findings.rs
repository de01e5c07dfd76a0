//! Collects what the rules find in a project, along history and today.

use super::Project;
use crate::code::Code;
use crate::output::refuse_if;
use crate::records::logs::SEALS_FILE;
use crate::records::work_package::WorkPackage;
use crate::records::{Kind, Records};
use crate::repo::store::Snapshot;
use crate::rules::{self, Landed, principals, receipts};
use crate::text::{json, short};
use anyhow::Result;
use plumbline_findings::Finding;
use std::collections::HashSet;

/// How many recent commits are searched for the one that a closing went into.
const SEARCHED_COMMITS: usize = 1000;

impl Project {
    /// Everything that the rules find, along history and today.
    pub fn findings(&self) -> Result<Vec<Finding>> {
        let state = self.state();
        let mut findings: Vec<Finding> = state.outstanding(&self.landed).map(on_commit).collect();
        findings.extend(self.verdict.findings.iter().cloned());
        findings.extend(rules::examine(state, self.files()));
        let trusted = std::env::var(principals::TRUSTED_KEYS_VARIABLE).ok().filter(|keys| !keys.trim().is_empty());
        findings.extend(principals::examine_first(&self.verdict.history, trusted.as_deref()));
        let edited = self.records.all_work_packages().filter(|wp| self.closing_state(wp) == Some(Closing::Edited));
        findings.extend(edited.map(|wp| {
            receipts::bad_receipt(wp, "files were edited before it was committed, so its receipt is for other content")
        }));
        for Landed { finding, .. } in state.outstanding(&self.as_a_whole) {
            if !findings
                .iter()
                .any(|known| known.is_error() && (&known.code, &known.file) == (&finding.code, &finding.file))
            {
                let mut finding = finding.clone();
                finding.message = format!("taking the commits together: {}", finding.message);
                findings.push(finding);
            }
        }
        let mut seen = HashSet::new();
        findings.retain(|finding| seen.insert(json(finding)));
        self.store.check()?;
        Ok(findings.into_iter().map(|finding| self.with_undo(finding)).collect())
    }

    /// The findings that a request for approval has to cover: on commits, and on all of them taken together.
    pub fn unanswered(&self) -> impl Iterator<Item = &Landed> {
        self.state().outstanding(&self.landed).chain(self.state().outstanding(&self.as_a_whole))
    }

    /// What became of a closing that was made in this working tree.
    ///
    /// History cannot tell an edit before the commit from a later commit that was squashed into it. The clone in
    /// which `close` ran can, from its reflog.
    pub fn closing_state(&self, wp: &WorkPackage) -> Option<Closing> {
        let content = self.local.uncommitted_closings.get(&wp.identity())?;
        wp.front.receipts.iter().find(|receipt| receipt.content == *content)?;
        let (repo, outside) = (&self.store.repo, self.records.policy.outside_content());
        let reflog = repo.reflog("HEAD").ok();
        let visited = reflog.iter().flat_map(|log| log.iter()).map(|entry| self.store.of_commit(Some(entry.id_new())));
        let ancestors =
            repo.refname_to_id("HEAD").into_iter().flat_map(|head| self.store.ancestry(head)).map(|step| step.after);
        let has_content = |files: Snapshot<'_>| files.content(&outside) == *content;
        let has_receipt = |files: Snapshot<'_>| files.text(&wp.path).is_some_and(|text| text.contains(content));
        let mut commits = visited.take(SEARCHED_COMMITS).chain(ancestors.take(SEARCHED_COMMITS));
        // A work package that was renumbered since had another path then.
        let is_closing = |files| has_content(files) && (has_receipt(files) || wp.front.formerly.is_some());
        let is_unchanged = has_content(self.files());
        Some(if (!is_unchanged || has_receipt(self.head())) && commits.any(is_closing) {
            Closing::Committed
        } else if is_unchanged {
            Closing::Waiting
        } else {
            Closing::Edited
        })
    }

    /// A seal that has never been committed can be taken back without approval.
    fn with_undo(&self, mut finding: Finding) -> Finding {
        let path =
            finding.file.as_ref().filter(|_| finding.code == Code::SealBroken).map(|path| path.to_string_lossy());
        let Some(Kind::Golden(name)) = path.as_ref().and_then(|path| self.records.kind(path)) else { return finding };
        let ledger = self.records.policy.paths.ledger(SEALS_FILE);
        let mut committed = Records::new(self.records.policy.clone());
        committed.put(&ledger, self.head().text(&ledger));
        if committed.seals.of(name).next().is_none() {
            finding.help =
                format!("its seal is not committed yet: to take it back, remove the file and its [[seal]] in {ledger}");
        }
        finding
    }

    /// Refuses if the rules find an error whose code `matters`.
    pub fn require_sound(&self, matters: impl Fn(Code) -> bool) -> Result<()> {
        refuse_if(
            self.findings()?
                .into_iter()
                .filter(|finding| finding.is_error() && Code::of(finding).is_some_and(&matters)),
        )
    }
}

#[derive(PartialEq)]
pub enum Closing {
    /// The files are still those that were tested, and are not committed yet.
    Waiting,
    Committed,
    /// Other files than those that were tested are, or are about to be, committed with it.
    Edited,
}

/// Says which commit a finding is on, and what can be done if that commit can no longer be rewritten.
fn on_commit(landed: &Landed) -> Finding {
    let (commit, mut finding) = (short(&landed.commit), landed.finding.clone());
    finding.message = format!("commit {commit}: {}", finding.message);
    if finding.code == Code::LedgerRewritten {
        finding.help =
            format!("amend or drop that commit, since restoring it in another is a second rewrite\n{}", finding.help);
    }
    let has_own_remedy =
        landed.remedy.is_some() || matches!(Code::of(&finding), Some(Code::Denylisted | Code::PrincipalsDiverged));
    if finding.is_error() && !has_own_remedy {
        let command = format!("plumb escalation open --trigger other --waive {}@{commit}", finding.code);
        finding.help += &format!("\nif the commit can no longer be rewritten:\n{command}");
    }
    // A finding about the message has the commit for its file.
    if finding.file.is_none() { finding.at(commit, 1) } else { finding }
}
