//! A commit's message names its work package, sources and tests, and each of them exists in that commit.

use super::record_state::RecordState;
use super::references::has_work_package;
use super::test_names::Finder;
use super::{Change, Verdict};
use crate::code::Code;
use crate::records::Kind;
use crate::records::Records;
use crate::records::dependencies::is_manifest;
use crate::records::golden::is_sealed;
use crate::records::message::{Message, Trailers};
use crate::records::policy::{Policy, Trailer, covers};
use crate::records::scalars::{Register, RowId, WpId};
use crate::repo::store::Snapshot;
use crate::text::list;
use plumbline_findings::Finding;
use std::collections::BTreeSet;
use std::rc::Rc;

const AMEND: &str = "reword the commit with `git commit --amend`";

pub fn judge(change: &Change<'_, '_>, verdict: &mut Verdict) {
    let policy = &change.parents[0].records.policy;
    let after = change.after;
    let code = change.code_edits().next();
    if let Some(code) = code.filter(|_| policy.commits.separate_reseals && change.commit.is_some()) {
        let state = RecordState { records: after, history: &verdict.history };
        let is_new = |seal: &&crate::records::logs::Seal| {
            change.parents.iter().all(|parent| !parent.records.seals.entries.contains(seal))
        };
        let resealed =
            change.touched.iter().any(|path| matches!(after.kind(path), Some(Kind::Golden(name)) if is_sealed(name)));
        let mut reseals = after.seals.entries.iter().filter(|seal| resealed && seal.from.is_some()).filter(is_new);
        let allowed = |id| {
            after.all_escalations().any(|entry| {
                Some(entry.written_as()) == id && state.resolution(entry).is_some_and(|resolution| resolution.with_code)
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
    let Some(message) = &change.authorship.message else { return };
    let changed: Vec<&str> = change.edits.iter().map(|edit| &*edit.path).collect();
    let context =
        Context { policy, records: after, files: change.files, changed: &changed, strict: verdict.history.strict };
    let mut findings = of_message(message, &context, &change.lookups.tests);
    let author = &change.authorship.author;
    let is_about_form = |finding: &Finding| finding.code == Code::TrailerMissing || finding.code == Code::CommitSubject;
    if findings.iter().any(is_about_form) {
        if is_bot_update(policy, author, &changed) || (message.claims_revert() && super::reverts::is_pure(change)) {
            findings.retain(|finding| !is_about_form(finding));
        } else if author.ends_with("[bot]") {
            let help =
                format!("\nor exempt the author {author}, with `bots` and `bot_paths` under [commits] in the policy");
            findings.iter_mut().filter(|finding| is_about_form(finding)).for_each(|finding| finding.help += &help);
        }
    }
    verdict.findings.extend(findings);
    let named: BTreeSet<WpId> = message.groups().flat_map(|group| group.items("WP")).flat_map(str::parse).collect();
    for id in named.into_iter().filter(|_| policy.commits.one_per_wp && code.is_some()) {
        let identity = after.work_package(id).map_or(id.to_string(), |wp| wp.identity());
        if !Rc::make_mut(&mut verdict.history.committed).insert(identity) {
            let help = "squash the two, or open another work package";
            verdict.findings.push(Finding::error(Code::CommitSecond, format!("{id} has had its one commit"), help));
        }
    }
}

/// Anyone can write a bot's name as the author, so a bot is trusted only with the files that bots update.
fn is_bot_update(policy: &Policy, author: &str, changed: &[&str]) -> bool {
    let is_allowed = |path: &&str| is_manifest(path) || policy.commits.bot_paths.iter().any(|own| covers(own, path));
    policy.commits.bots.iter().any(|bot| bot == author) && changed.iter().all(is_allowed)
}

/// What a message is checked against.
pub struct Context<'a> {
    pub policy: &'a Policy,
    /// The records and files in which its trailers have to resolve.
    pub records: &'a Records,
    pub files: Snapshot<'a>,
    /// The files in which tests are looked for first.
    pub changed: &'a [&'a str],
    pub strict: bool,
}

pub fn of_message(message: &Message, context: &Context<'_>, tests: &Finder) -> Vec<Finding> {
    let (commits, mut findings) = (&context.policy.commits, Vec::new());
    if commits.conventional && !message.is_conventional() {
        let cause = format!("`{}` is not of the form `type(scope): summary`", message.subject);
        findings.push(Finding::error(Code::CommitSubject, cause, AMEND));
    }
    let required =
        commits.trailers.iter().map(|trailer| trailer.key()).chain(commits.sign_off.then_some("Signed-off-by"));
    let missing: Vec<_> = required.filter(|key| !message.groups().any(|group| group.has(key))).collect();
    if !missing.is_empty() {
        let cause = format!("the message lacks the trailers {}", list(missing));
        findings.push(Finding::error(Code::TrailerMissing, cause, format!("{AMEND}; `none` is a valid value")));
    }
    // An earlier commit of a squash may name a test that a later one renamed. Ids never go away.
    let mut checks_tests = true;
    for (index, group) in message.groups().rev().enumerate() {
        let found = of_trailers(group, context, checks_tests.then_some(tests));
        let is_enforced = context.strict || index == 0;
        findings.extend(found.into_iter().map(|finding| if is_enforced { finding } else { super::as_advice(finding) }));
        checks_tests &= !group.has(Trailer::Gate.key());
    }
    findings
}

fn of_trailers(group: &Trailers, context: &Context<'_>, tests: Option<&Finder>) -> Vec<Finding> {
    let (records, mut findings) = (context.records, Vec::new());
    let is_row =
        |id: &str, register| id.parse::<RowId>().is_ok_and(|id| id.register == register && records.row(id).is_some());
    let is_test = |name: &str| tests.is_none_or(|tests| tests.exists(name, records, context.files, context.changed));
    for trailer in Trailer::ALL {
        let exists = |item: &str| match trailer {
            Trailer::Wp => item.parse().is_ok_and(|id| has_work_package(records, id)),
            Trailer::Provenance => item.split_whitespace().all(|id| is_row(id, Register::Sources)),
            Trailer::Assumptions => item.split_whitespace().all(|id| is_row(id, Register::Assumptions)),
            Trailer::Gate => is_test(item) || (item.contains(' ') && item.split_whitespace().all(is_test)),
        };
        for item in group.items(trailer.key()).filter(|item| !exists(item)) {
            let cause = format!("`{}: {item}` names nothing that exists in the commit", trailer.key());
            findings.push(Finding::error(Code::TrailerUnknown, cause, AMEND));
        }
    }
    if group.items(Trailer::Wp.key()).count() > 1 {
        findings.push(Finding::error(Code::TrailerUnknown, "`WP:` takes one id, or `none`", AMEND));
    }
    let sources = group.all_values().flat_map(|value| super::denylist::addresses(context.policy, value));
    findings.extend(sources.map(|source| super::denylist::denied(&source, "a trailer")));
    findings
}
