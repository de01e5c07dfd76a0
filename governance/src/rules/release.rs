//! What has to be true of a release.

use super::record_state::RecordState;
use crate::code::Code;
use crate::records::Records;
use crate::records::dependencies::{canonical, required_name, structure};
use crate::records::escalation::Waiver;
use crate::records::golden::{canonical_release, release_of};
use crate::records::markdown::Outline;
use crate::records::policy::{DEFAULT_TIER, POLICY_FILE};
use crate::records::scalars::{EntryId, WpId};
use crate::records::tier_run::{Outcome, TierRun};
use crate::records::work_package::Status;
use crate::repo::store::Snapshot;
use crate::text::{file_name, line_of, list, pattern, quote};
use plumbline_findings::Finding;
use serde_json::Value;
use std::collections::BTreeMap;

/// One requirement, and what was found against it. Each finding comes with the subject that a waiver has to name.
pub struct Requirement {
    pub name: &'static str,
    /// False if the repository has nothing that it could be checked on.
    pub applies: bool,
    pub findings: Vec<(String, Finding)>,
}

/// Extras of these names are for development, and nobody installs them to use the package.
const DEVELOPMENT_EXTRAS: [&str; 8] = ["dev", "develop", "development", "test", "tests", "testing", "docs", "lint"];

struct Manifest {
    path: String,
    text: String,
    tree: Value,
}

/// `runs` holds the last run of each tier in this clone.
pub fn requirements(
    state: RecordState<'_>,
    files: Snapshot<'_>,
    runs: &BTreeMap<String, TierRun>,
    version: &str,
) -> Vec<Requirement> {
    let records = state.records;
    let all = files.files();
    let (mut manifests, mut unreadable) = (Vec::new(), Vec::new());
    for (path, blob) in
        all.iter().filter(|(path, _)| ["Cargo.toml", "pyproject.toml", "package.json"].contains(&file_name(path)))
    {
        let text = files.store.text(*blob).unwrap_or_default();
        match structure(path, &text) {
            Some(tree) => manifests.push(Manifest { path: path.clone(), text, tree }),
            None => unreadable.push((
                path.clone(),
                Finding::error(Code::ReleaseDependency, "the manifest cannot be read", "correct it").at(path, 1),
            )),
        }
    }
    let versions: Vec<_> = manifests
        .iter()
        .filter(|manifest| !manifest.path.contains('/'))
        .filter_map(|manifest| Some((manifest, declared_version(&manifest.tree)?)))
        .collect();
    let wrong_versions = versions.iter().filter(|(_, declared)| *declared != version).map(|(manifest, declared)| {
        let finding = Finding::error(
            Code::ReleaseVersion,
            format!("the version is {declared}, not {version}"),
            "set the version",
        );
        (manifest.path.clone(), finding.at(&manifest.path, line_of(&manifest.text, declared)))
    });

    let changelog = all
        .iter()
        .map(|(path, _)| &**path)
        .find(|path| pattern!(r"(?i)^(docs/)?(changelog|changes|history|news)(\.[a-z]+)?$").is_match(path));
    let headings = Outline::parse(&changelog.and_then(|path| files.text(path)).unwrap_or_default(), 1).headings;
    let has_section = headings.iter().any(|heading| {
        heading.split([' ', '[', ']', '(', ')', ',', ':']).any(|word| word.trim_start_matches('v') == version)
    });
    let no_section = Finding::error(
        Code::ReleaseChangelog,
        format!("the changelog has no section for {version}"),
        "add a heading with the version",
    );

    let series = crate::text::list_with(version.split('.').take(2), ".");
    let frozen = records
        .seals
        .entries
        .iter()
        .filter_map(|seal| release_of(&seal.golden))
        .any(|release| [version, &series].map(canonical_release).contains(&canonical_release(release)));
    let freezable = records.all_goldens().any(|golden| golden.spec.freezable);
    let no_snapshot = Finding::error(
        Code::ReleaseSnapshot,
        format!("no goldens are frozen for {version}"),
        format!("freeze them:\nplumb golden freeze {}", quote(&series)),
    );

    let pending = records.all_escalations().filter(|entry| state.is_pending(entry)).map(|entry| {
        let finding = Finding::error(
            Code::ReleasePending,
            format!("{} is pending", entry.id),
            "have it resolved, or withdraw it",
        );
        (entry.id.to_string(), entry.locate(finding, "status"))
    });
    let unverified = records.all_work_packages().filter(|wp| wp.front.status == Status::Unverified).map(|wp| {
        let finding = Finding::error(
            Code::ReleaseUnverified,
            format!("{} owes tier {}", wp.id, list(&wp.front.owes)),
            "run that tier, and close it again",
        );
        (wp.id.to_string(), wp.locate(finding, "status"))
    });
    let unpublishable = manifests.iter().flat_map(|manifest| {
        unpublishable(manifest, &manifests).into_iter().map(|name| {
            let finding = Finding::error(
                Code::ReleaseDependency,
                format!("the runtime dependency {name} does not come from a registry"),
                "depend on a published version",
            );
            (name.clone(), finding.at(&manifest.path, line_of(&manifest.text, &name)))
        })
    });
    let unless = |holds: bool, finding: Finding| if holds { Vec::new() } else { vec![(version.to_owned(), finding)] };
    let requirement = |name, applies, findings| Requirement { name, applies, findings };
    vec![
        requirement("version", !versions.is_empty(), wrong_versions.collect()),
        requirement("changelog", true, unless(has_section, no_section.at(changelog.unwrap_or("CHANGELOG.md"), 1))),
        requirement(
            "frozen snapshot",
            frozen || freezable,
            unless(frozen || !freezable, no_snapshot.in_file(&records.policy.paths.goldens)),
        ),
        requirement("no pending escalation", true, pending.collect()),
        requirement("no unverified work", true, unverified.collect()),
        other_tiers(records, files, runs),
        requirement("dependencies", !manifests.is_empty(), unpublishable.chain(unreadable).collect()),
    ]
}

/// CI runs the default tier. Every other tier that has something to run needs a green run on this exact content.
fn other_tiers(records: &Records, files: Snapshot<'_>, runs: &BTreeMap<String, TierRun>) -> Requirement {
    let content = files.content(&records.policy.outside_content());
    let mut tiers = records.policy.tiers();
    tiers.retain(|tier| {
        let has_step = records.policy.steps.iter().any(|step| step.tier == *tier);
        *tier != DEFAULT_TIER && (has_step || records.all_goldens().any(|golden| golden.tier() == *tier))
    });
    let mut findings = Vec::new();
    for &tier in &tiers {
        let mut receipts = records.all_work_packages().flat_map(|wp| &wp.front.receipts);
        let cause = match runs.get(tier).filter(|run| run.was_on(&content)).map(|run| run.outcome) {
            Some(Outcome::Passed) => continue,
            Some(Outcome::Failed) => "failed",
            _ if receipts.any(|receipt| receipt.tier == tier && receipt.content == content) => continue,
            _ => "has not run",
        };
        let help = format!("run it here, or import its receipt:\nplumb gate --tier {}", quote(tier));
        let finding = Finding::error(Code::ReleaseUnmeasured, format!("tier {tier} {cause} on this content"), help);
        findings.push((tier.to_owned(), finding.in_file(POLICY_FILE)));
    }
    Requirement { name: "other tiers", applies: !tiers.is_empty(), findings }
}

/// What a waiver is about. A record is named by its uid, since its number can pass to another.
pub fn identity(records: &Records, waiver: &Waiver) -> String {
    let uid = match waiver.code.parse() {
        Ok(Code::ReleaseUnverified) => {
            waiver.subject.parse::<WpId>().ok().and_then(|id| records.work_package(id)?.front.uid)
        }
        Ok(Code::ReleasePending) => {
            waiver.subject.parse::<EntryId>().ok().and_then(|id| records.escalation(id)?.front.uid)
        }
        _ => None,
    };
    uid.map_or(waiver.to_string(), |uid| format!("{}@{uid}", waiver.code))
}

pub fn waiver(subject: &str, finding: &Finding) -> Waiver {
    Waiver { code: finding.code.to_string(), subject: subject.to_owned() }
}

fn declared_version(tree: &Value) -> Option<&str> {
    ["/package/version", "/workspace/package/version", "/project/version", "/tool/poetry/version", "/version"]
        .iter()
        .find_map(|pointer| tree.pointer(pointer)?.as_str())
}

fn entries(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

/// The runtime dependencies that a registry would not accept.
fn unpublishable(manifest: &Manifest, all: &[Manifest]) -> Vec<String> {
    let tree = &manifest.tree;
    let elsewhere = |source: &Value| ["git", "url", "path"].iter().any(|key| !source[key].is_null());
    match file_name(&manifest.path) {
        "Cargo.toml" if tree["package"]["publish"] != false => {
            let encloses = |other: &&Manifest| {
                other.tree["workspace"].is_object()
                    && manifest.path.starts_with(other.path.trim_end_matches("Cargo.toml"))
            };
            let workspace = all
                .iter()
                .filter(encloses)
                .max_by_key(|other| other.path.len())
                .map_or(&Value::Null, |other| &other.tree["workspace"]);
            let tables = entries(&tree["target"]).map(|(_, target)| target).chain([tree]);
            let dependencies =
                tables.flat_map(|table| entries(&table["dependencies"]).chain(entries(&table["build-dependencies"])));
            let local = |(name, source): &(&String, &Value)| {
                let source = if source["workspace"] == true { &workspace["dependencies"][*name] } else { *source };
                // Given a version as well, Cargo publishes with that and drops the other source.
                elsewhere(source) && source["version"].is_null()
            };
            dependencies.filter(local).map(|(name, _)| name.clone()).collect()
        }
        "pyproject.toml" => {
            let extras = entries(&tree["project"]["optional-dependencies"])
                .filter(|(name, _)| !DEVELOPMENT_EXTRAS.contains(&name.as_str()));
            let lists = extras.map(|(_, list)| list).chain([&tree["project"]["dependencies"]]);
            let requirements = lists.filter_map(Value::as_array).flatten().filter_map(Value::as_str);
            let redirected = |name: &str| {
                entries(&tree["tool"]["uv"]["sources"])
                    .any(|(own, source)| canonical(own) == canonical(name) && elsewhere(source))
            };
            let direct = requirements.filter_map(|requirement| {
                required_name(requirement)
                    .filter(|name| requirement.contains('@') || requirement.contains("://") || redirected(name))
            });
            let poetry = entries(&tree["tool"]["poetry"]["dependencies"]).filter(|(_, source)| elsewhere(source));
            direct.map(str::to_owned).chain(poetry.map(|(name, _)| name.clone())).collect()
        }
        "package.json" if tree["private"] != true => {
            let direct = |source: &Value| {
                source.as_str().is_some_and(|source| {
                    !source.starts_with("npm:") && (source.contains('/') || source.starts_with("file:"))
                })
            };
            entries(&tree["dependencies"]).filter(|(_, source)| direct(source)).map(|(name, _)| name.clone()).collect()
        }
        _ => Vec::new(),
    }
}
