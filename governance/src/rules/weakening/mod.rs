//! A change that makes the rules ask for less needs approval, and each approval serves once.

mod goldens;
mod policy;
pub mod scripts;
mod work_packages;

use super::history_state::Remedy;
use super::record_state::RecordState;
use super::{Change, Parent, Verdict, principals};
use crate::code::Code;
use crate::records::policy::POLICY_FILE;
use crate::records::scalars::{Register, RowId};
use crate::text::{line_of, mentions, quote, short};
use plumbline_findings::Finding;
use std::rc::Rc;

pub struct Weakening {
    /// What an approval has to quote. It names the new state and not the old one, so a merge does not change it.
    text: String,
    /// The step, limit or other thing concerned.
    subject: String,
    path: String,
    /// Only a policy of format 2 demands approval for it.
    since_format_2: bool,
}

impl Weakening {
    fn new(path: &str, subject: &str, text: String) -> Self {
        Self { text, subject: subject.to_owned(), path: path.to_owned(), since_format_2: false }
    }

    pub fn of_policy(subject: &str, text: String) -> Self {
        Self::new(POLICY_FILE, subject, text)
    }

    fn since_format_2(self) -> Self {
        Self { since_format_2: true, ..self }
    }

    fn finding(&self, change: &Change<'_, '_>, help: String) -> Finding {
        let line = line_of(&change.files.text(&self.path).unwrap_or_default(), &self.subject);
        let message = format!("weakened without approval: {}", self.text);
        Finding::error(Code::PolicyWeakened, message, help).at(&self.path, line)
    }
}

pub fn judge(change: &Change<'_, '_>, verdict: &mut Verdict) {
    let new_decisions = new_decisions(change);
    for weakening in find(change, verdict) {
        if weakening.since_format_2 && !verdict.history.strict {
            verdict.findings.push(super::as_advice(weakening.finding(change, String::new())));
            continue;
        }
        if !approve(change, &weakening, &new_decisions, verdict) {
            refuse(change, &weakening, verdict);
        }
        Rc::make_mut(&mut verdict.history.weakened).insert((change.name(), weakening.text));
    }
    principals::judge(change, verdict);
    approve_earlier(change, verdict);
    verdict.history.recent_decisions = new_decisions;
}

fn find(change: &Change<'_, '_>, verdict: &mut Verdict) -> Vec<Weakening> {
    let mut found: Vec<Weakening> = Vec::new();
    for parent in change.parents {
        let state = RecordState { records: change.after, history: &verdict.history };
        let mut weakenings = policy::find(change, parent);
        weakenings.extend(scripts::find(change, parent));
        weakenings.extend(work_packages::find(change, parent));
        weakenings.extend(goldens::find(change, parent, state));
        for weakening in weakenings {
            if !came_with_other_parent(change, parent, &weakening, verdict)
                && found.iter().all(|other| other.text != weakening.text)
            {
                found.push(weakening);
            }
        }
    }
    if let Some(text) = super::imports::unproven_records(change) {
        if verdict.history.accepts_unsigned() {
            // An unsigned decision would say nothing that the records' own marks do not.
            let note =
                Finding::note(Code::Review, format!("the change would {text}"), "check them against the old ledgers");
            verdict.findings.push(note.in_file(&change.after.policy.paths.ledgers));
        } else {
            found.push(Weakening::of_policy("import", text));
        }
    }
    found
}

/// Whether another parent of a merge was already judged for this weakening, under the rules that apply now.
fn came_with_other_parent(
    change: &Change<'_, '_>,
    parent: &Parent<'_>,
    weakening: &Weakening,
    verdict: &Verdict,
) -> bool {
    let now = &verdict.history;
    let is_trusted = |other: &&Parent<'_>| {
        other.id != parent.id
            && other.history.principals == now.principals
            && other.history.accepts_unsigned() == now.accepts_unsigned()
    };
    change.parents.iter().filter(is_trusted).any(|other| {
        let mut judged_there = other.history.weakened.difference(&parent.history.weakened);
        // Several judged edits can add up to a weakening with a text of its own.
        let is_only_edited_there = || {
            let path = &weakening.path;
            other.history.strict == now.strict
                && change.files.blob(path) == other.files.blob(path)
                && (change.lookups.fork)(parent.id, other.id).is_some_and(|fork| {
                    fork.blob(path) == parent.files.blob(path) && fork.blob(path) != other.files.blob(path)
                })
        };
        judged_there.any(|(_, text)| *text == weakening.text) || is_only_edited_there()
    })
}

fn new_decisions(change: &Change<'_, '_>) -> Vec<RowId> {
    let changed = !change.parents.is_empty() && change.touched.contains(&change.after.table_path(Register::Decisions));
    let ids = change.after.table(Register::Decisions).rows.iter().take_while(|_| changed).map(|row| row.id);
    ids.filter(|id| change.parents.iter().all(|parent| parent.records.row(*id).is_none())).collect()
}

/// Looks for an approval that has not been used, and uses it.
pub fn approve(change: &Change<'_, '_>, weakening: &Weakening, new_decisions: &[RowId], verdict: &mut Verdict) -> bool {
    let history = &verdict.history;
    let state = RecordState { records: change.after, history };
    let entries = change
        .after
        .all_escalations()
        .filter(|entry| entry.front.request.weakenings.contains(&weakening.text) && state.is_granted(entry));
    let entries = entries.filter_map(|entry| {
        Some((entry.fingerprint()?.to_owned(), format!("{}, {}", entry.id, state.describe(entry))))
    });
    // A decision counts if it lands with the weakening, lands just before it and names its subject, or quotes it.
    let decisions = change.after.table(Register::Decisions).rows.iter().filter(|row| {
        let text = format!("{} {}", row.cell("decision"), row.cell("reason"));
        let announced = history.recent_decisions.contains(&row.id) && mentions(&text, &weakening.subject);
        history.accepts_unsigned() && (new_decisions.contains(&row.id) || announced || quotes(&text, &weakening.text))
    });
    let decisions = decisions.map(|row| (row.id.to_string(), row.id.to_string()));
    let Some((key, name)) =
        entries.chain(decisions).find(|(key, _)| !history.spent.contains(&(key.clone(), weakening.text.clone())))
    else {
        return false;
    };
    Rc::make_mut(&mut verdict.history.spent).insert((key, weakening.text.clone()));
    let note = Finding::note(Code::Review, format!("approved by {name}: {}", weakening.text), "");
    verdict.findings.push(note.in_file(&weakening.path));
    true
}

/// A register's cell holds no markup, so the weakening is also looked for without its own.
fn quotes(decision: &str, weakening: &str) -> bool {
    mentions(decision, weakening) || mentions(decision, &crate::records::markdown::plain(weakening))
}

/// An approval that arrives with this change also answers the earlier commits that made the weakening. It names
/// the weakening and not those commits, so it still holds after they are rebased.
fn approve_earlier(change: &Change<'_, '_>, verdict: &mut Verdict) {
    if verdict.history.awaited.is_empty() {
        return;
    }
    let state = RecordState { records: change.after, history: &verdict.history };
    let is_new =
        |fingerprint: &&str| change.parents.iter().any(|parent| !parent.history.resolutions.contains_key(*fingerprint));
    let decisions = if verdict.history.accepts_unsigned() { new_decisions(change) } else { Vec::new() };
    let mut approvals = Vec::new();
    for (_, remedy) in verdict.history.awaited.iter() {
        let Remedy::Approval(text) = remedy else { continue };
        let asking = change.after.all_escalations().filter(|entry| entry.front.request.weakenings.contains(text));
        let entries = asking.filter(|entry| state.is_granted(entry)).filter_map(|entry| entry.fingerprint());
        let rows = decisions.iter().filter_map(|id| change.after.row(*id));
        let keys = (entries.filter(is_new).map(str::to_owned))
            .chain(rows.filter(|row| quotes(row.cell("decision"), text)).map(|row| row.id.to_string()));
        let is_unused =
            |approval: &(String, String)| change.parents.iter().all(|parent| !parent.history.spent.contains(approval));
        approvals.extend(keys.map(|key| (key, text.clone())).find(is_unused));
    }
    for (key, text) in approvals {
        verdict.history.remedy(|remedy| *remedy == Remedy::Approval(text.clone()));
        Rc::make_mut(&mut verdict.history.spent).insert((key, text));
    }
}

pub fn refuse(change: &Change<'_, '_>, weakening: &Weakening, verdict: &mut Verdict) {
    let help = if verdict.history.accepts_unsigned() {
        let landed = change.commit.as_ref().map_or(String::new(), |commit| format!(" (commit {})", short(commit)));
        let decision = quote(&format!("{}{landed}", weakening.text));
        format!("undo it, or record the decision:\nplumb decide {decision} --reason REASON")
    } else {
        "undo it, or ask the principal:\nplumb escalation open --trigger policy".to_owned()
    };
    verdict.push_until(change, weakening.finding(change, help), Remedy::Approval(weakening.text.clone()));
}
