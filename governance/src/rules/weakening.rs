//! A change that makes the rules ask for less needs approval, and each approval serves once.

use super::standing::Standing;
use super::{Change, Parent, Verdict};
use crate::code::Code;
use crate::records::policy::{POLICY_FILE, Policy};
use crate::records::scalars::{Register, RowId};
use crate::records::with_id;
use crate::records::work_package::{PRINCIPAL_TAG, Status, WorkPackage};
use crate::text::{line_of, list, mentions, quote, short};
use plumbline_findings::Finding;
use std::rc::Rc;

struct Weakening {
    /// What an approval has to quote. It names the outcome and not the start, so it reads the same across a merge.
    text: String,
    /// The step, limit or other thing concerned.
    subject: String,
    path: String,
}

fn in_policy(subject: &str, text: String) -> Weakening {
    Weakening { text, subject: subject.to_owned(), path: POLICY_FILE.into() }
}

pub fn judge(change: &Change<'_, '_>, verdict: &mut Verdict) {
    let mut found: Vec<Weakening> = Vec::new();
    for parent in change.parents {
        let mut weakenings = of_policy(parent, &change.after.policy);
        if parent.files.has(POLICY_FILE) && !change.files.has(POLICY_FILE) {
            weakenings.push(in_policy(POLICY_FILE, format!("delete {POLICY_FILE}")));
        }
        for before in parent.touched.iter().filter_map(|path| parent.records.work_package_at(path)) {
            weakenings
                .extend(successor(change, before).map(|after| of_work_package(before, after)).unwrap_or_default());
        }
        for weakening in weakenings {
            if !came_with_other_parent(change, parent, &weakening, verdict)
                && found.iter().all(|other| other.text != weakening.text)
            {
                found.push(weakening);
            }
        }
    }
    if let Some(text) = super::imports::taken_on_trust(change) {
        let path = change.after.policy.paths.ledgers.clone();
        // With no principal, a decision would say nothing that the marks on the records do not.
        match verdict.lineage.principals.is_empty() {
            true => verdict.findings.push(
                Finding::note(Code::Review, format!("the change would {text}"), "check them against the old ledgers")
                    .in_file(path),
            ),
            false => found.push(Weakening { text, subject: "import".into(), path: POLICY_FILE.into() }),
        }
    }
    let new_decisions = new_decisions(change);
    for weakening in found {
        if !approve(change, &weakening, &new_decisions, verdict) {
            refuse(change, &weakening, verdict);
        }
        Rc::make_mut(&mut verdict.lineage.weakened).insert((change.name(), weakening.text));
    }
    judge_principals(change, verdict);
    verdict.lineage.recent_decisions = new_decisions;
}

/// The principals in force follow the policy only at the first registration, and with approval.
fn judge_principals(change: &Change<'_, '_>, verdict: &mut Verdict) {
    let listed = &change.after.policy.principals;
    if *listed == verdict.lineage.principals {
        return;
    }
    let people = list(listed.iter().map(|principal| format!("{} ({})", principal.name, principal.key)));
    let weakening =
        in_policy("principal", format!("set the principals to {}", if listed.is_empty() { "nobody" } else { &people }));
    if verdict.lineage.principals.is_empty() || approve(change, &weakening, &[], verdict) {
        verdict.lineage.principals = listed.clone();
        verdict.lineage.registrations.insert(change.name());
    } else if change.commit.is_none() || change.parents.iter().all(|parent| parent.records.policy.principals != *listed)
    {
        refuse(change, &weakening, verdict);
    }
}

fn of_policy(parent: &Parent<'_>, after: &Policy) -> Vec<Weakening> {
    let before = &*parent.records.policy;
    let mut found = Vec::new();
    if before == after {
        return found;
    }
    for step in &before.steps {
        let renamed = |new: &crate::records::policy::Step| new.run == step.run && !before.steps.contains(new);
        if !after.steps.iter().any(|new| new.tier == step.tier && (new.name == step.name || renamed(new))) {
            found.push(in_policy(&step.name, format!("drop step {} from tier {}", step.name, step.tier)));
        }
    }
    let denied = |policy: &Policy| -> Vec<String> {
        policy.denylist.iter().flat_map(|row| row.url.iter().chain(&row.package)).cloned().collect()
    };
    let still_denied = denied(after);
    for source in denied(before).into_iter().filter(|source| !still_denied.contains(source)) {
        found.push(in_policy(&source, format!("drop {source} from the denylist")));
    }
    for exemption in after.exemptions.iter().filter(|new| before.exemptions.iter().all(|old| old.path != new.path)) {
        found.push(in_policy(&exemption.path, format!("exempt {} from the denylist", exemption.path)));
    }
    for trailer in before.commits.trailers.iter().filter(|trailer| !after.commits.trailers.contains(trailer)) {
        found.push(in_policy(trailer.key(), format!("stop requiring the trailer {}", trailer.key())));
    }
    let (old, new) = (&before.commits, &after.commits);
    for (name, was, is) in [
        ("conventional", old.conventional, new.conventional),
        ("sign_off", old.sign_off, new.sign_off),
        ("one_per_wp", old.one_per_wp, new.one_per_wp),
        ("separate_reseals", old.separate_reseals, new.separate_reseals),
    ] {
        found.extend((was && !is).then(|| in_policy(name, format!("switch off {name}"))));
    }
    for ((name, was), (_, is)) in before.limits.by_name().into_iter().zip(after.limits.by_name()) {
        found.extend((is > was).then(|| in_policy(name, format!("raise {name} to {is}"))));
    }
    // Moving the ledgers is free, but declaring a folder of code to be one would put that code outside every receipt.
    for path in after.outside_content().into_iter().filter(|path| before.is_content(path) && parent.files.has(path)) {
        found.push(in_policy(path, format!("leave {path} out of receipts")));
    }
    found
}

/// The same work package after the change. Where two share an id, the one in the same file or of the same title.
fn successor<'a>(change: &'a Change<'_, '_>, before: &WorkPackage) -> Option<&'a WorkPackage> {
    let same_title = |after: &&WorkPackage| after.front.title == before.front.title;
    let sharing = || with_id(&change.after.work_packages, before.id);
    (sharing().find(same_title))
        .or_else(|| change.is_merge.then(|| change.after.all_work_packages().find(same_title))?)
        .or_else(|| sharing().next())
}

fn of_work_package(before: &WorkPackage, after: &WorkPackage) -> Vec<Weakening> {
    let (id, old, new) = (before.id, &before.front, &after.front);
    let started = old.status != Status::Planned && !old.is_stub();
    // Were the tag free to drop from a planned work package, nobody would need the principal to open it.
    let binding = |tag: &&String| started || tag.eq_ignore_ascii_case(PRINCIPAL_TAG);
    let mut texts: Vec<String> = old
        .tags
        .iter()
        .filter(binding)
        .filter(|tag| !new.has_tag(tag.trim()))
        .map(|tag| format!("drop tag {tag} from {id}"))
        .collect();
    if started {
        let dependencies = old.dependencies.iter().filter(|dependency| !new.dependencies.contains(dependency));
        texts.extend(dependencies.map(|dependency| format!("drop dependency {dependency} from {id}")));
        texts.extend(
            old.tests.iter().filter(|test| !new.tests.contains(test)).map(|test| format!("drop test {test} from {id}")),
        );
        texts.extend(
            (new.has_tag(PRINCIPAL_TAG) && !old.has_tag(PRINCIPAL_TAG))
                .then(|| format!("add tag {PRINCIPAL_TAG} to {id}")),
        );
    }
    texts.into_iter().map(|text| Weakening { text, subject: id.to_string(), path: after.path.clone() }).collect()
}

/// Whether another parent of a merge was judged for this weakening, under principals that count.
fn came_with_other_parent(
    change: &Change<'_, '_>,
    parent: &Parent<'_>,
    weakening: &Weakening,
    verdict: &Verdict,
) -> bool {
    let trusted = change.parents.iter().filter(|other| other.lineage.principals == verdict.lineage.principals);
    trusted.filter(|other| other.id != parent.id).any(|other| {
        other.lineage.weakened.difference(&parent.lineage.weakened).any(|(_, text)| *text == weakening.text)
    })
}

fn new_decisions(change: &Change<'_, '_>) -> Vec<RowId> {
    let changed = !change.parents.is_empty() && change.touched.contains(&change.after.table_path(Register::Decisions));
    let ids = change.after.table(Register::Decisions).rows.iter().take_while(|_| changed).map(|row| row.id);
    ids.filter(|id| change.parents.iter().all(|parent| parent.records.row(*id).is_none())).collect()
}

/// Looks for an unspent approval, and spends it.
fn approve(change: &Change<'_, '_>, weakening: &Weakening, new_decisions: &[RowId], verdict: &mut Verdict) -> bool {
    let lineage = &verdict.lineage;
    let standing = Standing { records: change.after, lineage };
    let entries = change
        .after
        .all_escalations()
        .filter(|entry| entry.front.request.weakenings.contains(&weakening.text) && standing.is_granted(entry));
    let entries = entries.filter_map(|entry| {
        Some((entry.fingerprint()?.to_owned(), format!("{}, {}", entry.id, standing.describe(entry))))
    });
    // A decision counts if it lands with the weakening, lands just before it and names its subject, or quotes it.
    let decisions = change.after.table(Register::Decisions).rows.iter().filter(|row| {
        let text = format!("{} {}", row.cell("decision"), row.cell("reason"));
        let announced = lineage.recent_decisions.contains(&row.id) && mentions(&text, &weakening.subject);
        lineage.principals.is_empty()
            && (new_decisions.contains(&row.id) || announced || mentions(&text, &weakening.text))
    });
    let decisions = decisions.map(|row| (row.id.to_string(), row.id.to_string()));
    let Some((key, name)) =
        entries.chain(decisions).find(|(key, _)| !lineage.spent.contains(&(key.clone(), weakening.text.clone())))
    else {
        return false;
    };
    Rc::make_mut(&mut verdict.lineage.spent).insert((key, weakening.text.clone()));
    verdict.findings.push(
        Finding::note(Code::Review, format!("approved by {name}: {}", weakening.text), "").in_file(&weakening.path),
    );
    true
}

fn refuse(change: &Change<'_, '_>, weakening: &Weakening, verdict: &mut Verdict) {
    let help = match &change.commit {
        _ if !verdict.lineage.principals.is_empty() => {
            "undo it, or ask the principal:\nplumb escalation open --trigger policy".to_owned()
        }
        commit => {
            let landed = commit.as_ref().map_or(String::new(), |commit| format!(" (commit {})", short(commit)));
            format!(
                "undo it, or record the decision:\nplumb decide {} --reason REASON",
                quote(&format!("{}{landed}", weakening.text))
            )
        }
    };
    let line = line_of(&change.files.text(&weakening.path).unwrap_or_default(), &weakening.subject);
    let finding = Finding::error(Code::PolicyWeakened, format!("weakened without approval: {}", weakening.text), help);
    verdict.findings.push(finding.at(&weakening.path, line));
    verdict.unapproved.push(weakening.text.clone());
}
