//! What the receipts of finished work have to show, when it closes and in every later gate.

use super::held_tests;
use super::record_state::RecordState;
use crate::code::Code;
use crate::records::policy::DEFAULT_TIER;
use crate::records::tier_run::{Outcome, TierRun};
use crate::records::work_package::{Receipt, Status, WorkPackage};
use crate::text::{count, list, quote};
use plumbline_findings::Finding;

/// Why the receipts of a finished work package are not good in a tree with this `content`.
pub fn fault(state: RecordState<'_>, wp: &WorkPackage, content: &str) -> Option<Finding> {
    let front = &wp.front;
    let required = front.required_tiers(&state.records.policy);
    let missing: Vec<&str> =
        required.into_iter().filter(|tier| front.receipts.iter().all(|receipt| receipt.tier != *tier)).collect();
    let untested: Vec<_> =
        front.tests.iter().filter(|test| front.receipts.iter().all(|receipt| !receipt.tests.contains(test))).collect();
    // After a squash or rebase the content is another, and the checksum shows that `close` wrote the receipt here.
    let is_valid = |receipt: &Receipt| match &receipt.checksum {
        None => receipt.content == content,
        Some(checksum) => {
            let is_retired = state.history.retired_receipts.contains(&(wp.identity(), receipt.content.clone()));
            let is_copy = || {
                state
                    .records
                    .all_work_packages()
                    .any(|other| front.uid.is_some() && other.front.uid == front.uid && other.path != wp.path)
            };
            *checksum == receipt.checksum_in(wp) && (receipt.content == content || !(is_retired || is_copy()))
        }
    };
    let cause = if !front.receipts.iter().all(is_valid) {
        "its receipt was made on other content, or for other work".to_owned()
    } else if front.receipts.iter().any(|receipt| receipt.content != front.receipts[0].content) {
        "its receipts were not all made on the same content".to_owned()
    } else if missing.contains(&DEFAULT_TIER) || (front.status == Status::Done && !missing.is_empty()) {
        format!("it has no receipt for tier {}", list(missing))
    } else if front.status == Status::Unverified && (missing.is_empty() || front.owes != missing) {
        format!("`owes` must list the tiers without a receipt ({})", list(missing))
    } else if front.status == Status::Done && !untested.is_empty() {
        format!("no receipt shows that {} passed", list(untested))
    } else {
        return None;
    };
    Some(bad_receipt(wp, &cause))
}

pub fn bad_receipt(wp: &WorkPackage, cause: &str) -> Finding {
    let help = format!("close it again, on what will be committed:\nplumb wp close {}", wp.id);
    let message = format!("{} is marked {}, but {cause}", wp.id, wp.front.status);
    wp.locate(Finding::error(Code::Receipt, message, help), "status")
}

/// The tests on which work was closed have to keep passing. A green run that lacks one has lost it.
pub fn lost_tests(state: RecordState<'_>, run: &TierRun) -> Vec<Finding> {
    let (results, mut lost) = (run.results(), Vec::new());
    for wp in state.records.all_work_packages().filter(|_| run.outcome == Outcome::Passed) {
        let is_lost = |test: &&String| {
            let tier = match wp.front.status.is_finished() {
                true => tier_of(wp, test),
                false => held_tests::tier_of(state.history, wp, test),
            };
            tier == Some(run.tier.as_str()) && !results.passed(test)
        };
        lost.extend(wp.front.tests.iter().filter(is_lost).map(|test| (wp, test)));
    }
    if let Some((wp, _)) = lost.first().filter(|_| !state.history.strict) {
        let shown = list(lost.iter().take(20).map(|(wp, test)| format!("`{test}` of {}", wp.id)));
        let message =
            format!("this run did not see {} pass on which work was closed: {shown}", count(lost.len(), "test"));
        return vec![super::as_advice(wp.locate(Finding::error(Code::TestLost, message, ""), "tests"))];
    }
    let finding = |(wp, test): (&WorkPackage, &String)| {
        let message = format!("{} was closed on `{test}`, which this run did not see pass", wp.id);
        let advice = "restore it, or revert the work's code too and leave the work open. \
            Taking it out of `tests` needs approval. If it has a new name:";
        let help = format!("{advice}\nplumb wp rename-test {} NEW_NAME", quote(test));
        wp.locate(Finding::error(Code::TestLost, message, help), "tests")
    };
    lost.into_iter().map(finding).collect()
}

/// The tier that has to report a named test of finished work, or `None` if that tier may still be owed.
pub fn tier_of<'a>(wp: &'a WorkPackage, test: &String) -> Option<&'a str> {
    let receipt = wp.front.receipts.iter().find(|receipt| receipt.tests.contains(test));
    let is_done = wp.front.status == Status::Done && !wp.front.receipts.is_empty();
    receipt.map(|receipt| &*receipt.tier).or(is_done.then_some(DEFAULT_TIER))
}
