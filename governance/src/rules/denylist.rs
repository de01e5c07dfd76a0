//! Trigger 2: a denylisted address or package may not come into the repository. Its name in prose may.

use super::Change;
use crate::code::Code;
use crate::records::Records;
use crate::records::address::Address;
use crate::records::dependencies::{canonical, is_manifest, named_in};
use crate::records::escalation::Trigger;
use crate::records::policy::{MANIFEST_FILE, POLICY_FILE, Policy, REPORT_FILE, covers, wildcard_match};
use crate::records::scalars::Register;
use crate::repo::store::Snapshot;
use crate::text::{line_of, quote};
use plumbline_findings::Finding;
use std::collections::HashSet;

/// The denylisted addresses in a text.
pub fn addresses(policy: &Policy, text: &str) -> Vec<String> {
    let denied: Vec<Address> = policy.denylist.iter().filter_map(|row| Address::parse(row.url.as_ref()?)).collect();
    let found = if denied.is_empty() { Vec::new() } else { Address::find_all(text) };
    found
        .iter()
        .filter(|address| denied.iter().any(|denied| denied.contains(address)))
        .map(Address::to_string)
        .collect()
}

pub fn denies_package(policy: &Policy, name: &str) -> bool {
    policy
        .denylist
        .iter()
        .filter_map(|row| row.package.as_ref())
        .any(|denied| wildcard_match(&canonical(denied), &canonical(name)))
}

pub fn denied(source: &str, place: &str) -> Finding {
    let help = format!(
        "remove it; if the work needs that source, stop and ask:\nplumb escalation open --trigger 2 --source {}",
        quote(source)
    );
    Finding::error(Code::Denylisted, format!("{place} names {source}, which is denylisted"), help)
}

fn is_exempt(records: &Records, path: &str) -> bool {
    [POLICY_FILE, MANIFEST_FILE, REPORT_FILE].contains(&path)
        || records.policy.exemptions.iter().any(|exemption| covers(&exemption.path, path) && records.row(exemption.decision).is_some())
        // Asking to drop a row, or to waive a finding, means naming it.
        || records.escalation_at(path).is_some_and(|entry| matches!(entry.front.trigger, Trigger::Denylist | Trigger::Policy))
}

/// The denylisted addresses and packages in a file that its earlier text did not have.
fn in_file(policy: &Policy, path: &str, text: &str, earlier: impl FnOnce() -> String) -> Vec<Finding> {
    let packages = |text: &str| if is_manifest(path) { named_in(path, text) } else { Default::default() };
    let mut new_packages = packages(text);
    new_packages.retain(|name| denies_package(policy, name));
    let sources = addresses(policy, text);
    if new_packages.is_empty() && sources.is_empty() {
        return Vec::new();
    }
    let earlier = earlier();
    let old_lines: HashSet<&str> = earlier.lines().collect();
    let added = text.lines().zip(1..).filter(|(line, _)| !old_lines.contains(line));
    let links = added.flat_map(|(line, number)| {
        addresses(policy, line).into_iter().map(move |source| denied(&source, "this line").at(path, number))
    });
    let old_packages = packages(&earlier);
    let dependencies =
        new_packages.difference(&old_packages).map(|name| denied(name, "a dependency").at(path, line_of(text, name)));
    links.chain(dependencies).collect()
}

pub fn judge(change: &Change<'_, '_>) -> Vec<Finding> {
    let before = &change.parents[0].records;
    if before.policy.denylist.is_empty() {
        return Vec::new();
    }
    let store = change.files.store;
    let moved: HashSet<_> = change
        .edits
        .iter()
        .filter(|edit| edit.new.is_none() && !is_exempt(before, &edit.path))
        .filter_map(|edit| edit.old)
        .collect();
    let mut findings = Vec::new();
    for edit in change.edits.iter().filter(|edit| !is_exempt(change.after, &edit.path)) {
        let Some(blob) = edit.new.filter(|blob| !moved.contains(blob) || is_manifest(&edit.path)) else { continue };
        let earlier =
            || change.parents.iter().filter_map(|parent| parent.files.text(&edit.path)).collect::<Vec<_>>().join("\n");
        // The decision to drop a row has to be able to name it.
        let policy = if edit.path == change.after.table_path(Register::Decisions) {
            &change.after.policy
        } else {
            &before.policy
        };
        findings.extend(store.text(blob).map(|text| in_file(policy, &edit.path, &text, earlier)).unwrap_or_default());
    }
    findings
}

/// Every line of the registers, manifests and lock files is checked, not only the new ones.
pub fn examine(records: &Records, files: Snapshot<'_>) -> Vec<Finding> {
    let policy = &records.policy;
    if policy.denylist.is_empty() && policy.exemptions.is_empty() {
        return Vec::new();
    }
    let (all, registers) = (files.files(), Register::ALL.map(|register| records.table_path(register)));
    let whole =
        all.iter().filter(|(path, _)| (is_manifest(path) || registers.contains(path)) && !is_exempt(records, path));
    let mut findings: Vec<_> = whole
        .flat_map(|(path, blob)| in_file(policy, path, &files.store.text(*blob).unwrap_or_default(), String::new))
        .collect();
    for exemption in &policy.exemptions {
        let line = line_of(&files.text(POLICY_FILE).unwrap_or_default(), &exemption.path);
        if records.row(exemption.decision).is_none() {
            findings.push(super::references::unknown(exemption.decision).at(POLICY_FILE, line));
        } else if !all.iter().any(|(path, _)| covers(&exemption.path, path)) {
            findings.push(
                Finding::warning(
                    Code::ExemptionUnused,
                    format!("`{}` matches no file", exemption.path),
                    "remove the exemption",
                )
                .at(POLICY_FILE, line),
            );
        }
    }
    findings
}
