//! Who may decide, and whether they have to sign. An edit to either takes effect only once it is approved.

use super::history_state::HistoryState;
use super::weakening::{self, Weakening};
use super::{Change, Verdict};
use crate::code::Code;
use crate::records::policy::{POLICY_FILE, PolicyFormat, Principal};
use crate::text::list;
use plumbline_findings::Finding;

/// The text of the weakening that switches `unsigned_rulings` on.
pub const ACCEPT_UNSIGNED: &str = "accept unsigned rulings";
/// Holds the fingerprints of the keys that may be listed first. CI sets it, outside the repository.
pub const TRUSTED_KEYS_VARIABLE: &str = "PLUMB_FIRST_PRINCIPAL";

/// Takes over the policy's format and its demand for signatures, where they are stricter or were approved.
pub fn adopt_settings(change: &Change<'_, '_>, history: &mut HistoryState) {
    let policy = &change.after.policy;
    history.strict |= policy.format == PolicyFormat::Two;
    if !policy.accepts_unsigned() {
        history.signatures_required = true;
    } else if history.signatures_required && history.spent.iter().any(|(_, text)| text == ACCEPT_UNSIGNED) {
        history.signatures_required = false;
    }
}

/// The listed principals come into force if they are the first, or if the change is approved.
pub fn judge(change: &Change<'_, '_>, verdict: &mut Verdict) {
    let listed = &change.after.policy.principals;
    if *listed == verdict.history.principals {
        return;
    }
    let people = list(listed.iter().map(|principal| format!("{} ({})", principal.name, principal.key)));
    let text = format!("set the principals to {}", if listed.is_empty() { "nobody" } else { &people });
    let weakening = Weakening::of_policy("principal", text);
    let is_first = verdict.history.principals.is_empty();
    if is_first || weakening::approve(change, &weakening, &[], verdict) {
        let history = &mut verdict.history;
        history.principals = listed.clone();
        history.registrations.insert(change.name());
        if is_first {
            history.first_principals = listed.clone();
            history.late_registration = (!change.parents.is_empty()).then(|| change.name());
        }
    } else if change.commit.is_none() || change.parents.iter().all(|parent| parent.records.policy.principals != *listed)
    {
        weakening::refuse(change, &weakening, verdict);
    }
}

/// Nobody can approve the first principals. So they are compared with `trusted`, or else pointed out.
pub fn examine_first(history: &HistoryState, trusted: Option<&str>) -> Option<Finding> {
    let fingerprint = |principal: &Principal| principal.fingerprint().unwrap_or_default();
    let people = list(history.first_principals.iter().map(|one| format!("{} ({})", one.name, fingerprint(one))));
    let finding = match trusted {
        Some(trusted) => {
            let is_trusted =
                |one| trusted.split([' ', ',', '\n']).any(|key| !key.is_empty() && key == fingerprint(one));
            let message =
                format!("the first principals are {people}, and {TRUSTED_KEYS_VARIABLE} lacks a key of theirs");
            let help = "if that key is not the principal's, remove the commit that listed it";
            (!history.first_principals.iter().all(is_trusted))
                .then(|| Finding::error(Code::FirstPrincipal, message, help))
        }
        None => history.late_registration.as_ref().filter(|_| history.strict).map(|commit| {
            let place = if commit == super::UNCOMMITTED { "the working tree" } else { crate::text::short(commit) };
            let message = format!("{place} listed {people} as the first principal, which nobody could approve");
            let help =
                format!("check that the key is the principal's, and set {TRUSTED_KEYS_VARIABLE} to its fingerprint");
            Finding::warning(Code::FirstPrincipal, message, help)
        }),
    };
    finding.map(|finding| finding.at(POLICY_FILE, 1))
}

/// What to do where a ruling is needed and nobody can give one.
pub const LIST_A_PRINCIPAL: &str = "only a principal's signature counts here, and none is listed. The principal runs, \
    and commits:\nplumb principal add NAME --key FILE.pub";
