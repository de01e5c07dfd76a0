//! A commit says what it is for and what it rests on, and all that it names exists in its own tree.

use super::references::has_work_package;
use super::standing::Standing;
use super::test_names::Finder;
use super::{Change, Verdict};
use crate::code::Code;
use crate::records::Kind;
use crate::records::Records;
use crate::records::golden::is_sealed;
use crate::records::message::Message;
use crate::records::policy::{Policy, Trailer};
use crate::records::scalars::{Register, RowId, WpId};
use crate::repo::store::Snapshot;
use crate::text::{list, pattern};
use plumbline_findings::Finding;
use std::rc::Rc;

const AMEND: &str = "reword the commit with `git commit --amend`";

pub fn judge(change: &Change<'_, '_>, verdict: &mut Verdict) {
    let policy = &change.parents[0].records.policy;
    let after = change.after;
    let is_code = |path: &str| after.policy.is_content(path) && !matches!(after.kind(path), Some(Kind::Golden(_)));
    let code = change.edits.iter().find(|edit| is_code(&edit.path));
    if let Some(code) = code.filter(|_| policy.commits.separate_reseals && change.commit.is_some()) {
        let standing = Standing { records: after, lineage: &verdict.lineage };
        let is_new = |seal: &&crate::records::logs::Seal| {
            change.parents.iter().all(|parent| !parent.records.seals.entries.contains(seal))
        };
        let resealed =
            change.touched.iter().any(|path| matches!(after.kind(path), Some(Kind::Golden(name)) if is_sealed(name)));
        let mut reseals = after.seals.entries.iter().filter(|seal| resealed && seal.from.is_some()).filter(is_new);
        let allowed = |id| {
            after.all_escalations().any(|entry| {
                Some(entry.written_as()) == id
                    && standing.resolution(entry).is_some_and(|resolution| resolution.with_code)
            })
        };
        if let Some(seal) = reseals.find(|seal| !allowed(seal.escalation)) {
            let message = format!("the commit reseals {} and changes {} as well", seal.golden, code.path);
            verdict.findings.push(
                Finding::error(
                    Code::CommitMixed,
                    message,
                    "split it in two, unless the resolution was given `--with-code`",
                )
                .in_file(&code.path),
            );
        }
    }
    let Some(message) = change.message.as_deref().map(Message::parse) else { return };
    let changed: Vec<&str> = change.edits.iter().map(|edit| &*edit.path).collect();
    verdict.findings.extend(of_message(&message, policy, after, change.files, &changed, &change.oracle.tests));
    if let Some(wp) = message
        .items("WP")
        .find_map(|item| item.parse::<WpId>().ok())
        .filter(|_| policy.commits.one_per_wp && code.is_some())
        && !Rc::make_mut(&mut verdict.lineage.committed).insert(wp)
    {
        verdict.findings.push(Finding::error(
            Code::CommitSecond,
            format!("{wp} has had its one commit"),
            "squash the two, or open another work package",
        ));
    }
}

/// Holds a message to `policy`, resolving its trailers in `records` and `files`.
pub fn of_message(
    message: &Message,
    policy: &Policy,
    records: &Records,
    files: Snapshot<'_>,
    changed: &[&str],
    tests: &Finder,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    if policy.commits.conventional
        && !pattern!(r#"^(?:[A-Za-z]+(?:\([^()]+\))?!?: +[^ ]|Revert ")"#).is_match(&message.subject)
    {
        findings.push(Finding::error(
            Code::CommitSubject,
            format!("`{}` is not of the form `type(scope): summary`", message.subject),
            AMEND,
        ));
    }
    let required = policy
        .commits
        .trailers
        .iter()
        .map(|trailer| trailer.key())
        .chain(policy.commits.sign_off.then_some("Signed-off-by"));
    let missing: Vec<_> =
        required.filter(|key| message.values(key).all(|value| value.is_empty() || value.starts_with(';'))).collect();
    if !missing.is_empty() {
        let help = format!("{AMEND}; `none` is a valid value");
        findings.push(Finding::error(
            Code::TrailerMissing,
            format!("the message lacks the trailers {}", list(missing)),
            help,
        ));
    }
    for trailer in Trailer::ALL {
        let items: Vec<&str> = message.items(trailer.key()).collect();
        let row = |register| {
            move |id: &str| id.parse::<RowId>().is_ok_and(|id| id.register == register && records.row(id).is_some())
        };
        let exists = |item: &str| match trailer {
            Trailer::Wp => item.parse().is_ok_and(|id| has_work_package(records, id)),
            Trailer::Provenance => item.split_whitespace().all(row(Register::Sources)),
            Trailer::Assumptions => item.split_whitespace().all(row(Register::Assumptions)),
            Trailer::Gate => {
                let exists = |name| tests.exists(name, records, files, changed);
                exists(item) || (item.contains(' ') && item.split_whitespace().all(exists))
            }
        };
        for item in items.iter().filter(|item| !exists(item)) {
            findings.push(Finding::error(
                Code::TrailerUnknown,
                format!("`{}: {item}` names nothing that exists in the commit", trailer.key()),
                AMEND,
            ));
        }
        if trailer == Trailer::Wp && items.len() > 1 {
            findings.push(Finding::error(Code::TrailerUnknown, "`WP:` takes one id, or `none`", AMEND));
        }
    }
    findings.extend(
        message
            .all_values()
            .flat_map(|value| super::denylist::addresses(policy, value))
            .map(|source| super::denylist::denied(&source, "a trailer")),
    );
    findings
}
