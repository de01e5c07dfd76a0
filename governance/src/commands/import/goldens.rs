//! Takes in goldens as they are, and seals the frozen ones that match their manifest.

use super::Plan;
use super::account::Placement;
use super::sources::{read, shown, text_of};
use crate::code::Code;
use crate::records::golden::{Golden, is_sealed, release_of};
use crate::records::logs::{SEALS_FILE, Seal};
use crate::records::policy::stays_inside;
use crate::text::{digest, list, pattern, pretty_json};
use anyhow::Result;
use plumbline_findings::Finding;
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use std::path::Path;
use walkdir::WalkDir;

const MANIFEST: &str = "frozen/MANIFEST.sha256";
const KEYS: [&str; 13] = [
    "format",
    "producer",
    "values",
    "tolerances",
    "floors",
    "maxima",
    "probes",
    "bands",
    "freezable",
    "timeout_s",
    "cites",
    "environment",
    "updates",
];

/// The digest and line of each file, by its path below `frozen/`.
type Manifest = BTreeMap<String, (String, usize)>;

pub fn add(plan: &mut Plan<'_>) -> Result<()> {
    let (records, mut seals) = (&plan.project.records, Vec::new());
    for folder in plan.sources.golden_folders.clone() {
        let mut manifest = manifest(plan, &folder.join(MANIFEST))?;
        for entry in WalkDir::new(&folder).sort_by_file_name() {
            let file = entry?.into_path();
            let relative = file.strip_prefix(&folder)?.to_string_lossy().into_owned();
            let listed = manifest.as_mut().zip(relative.strip_prefix("frozen/")).map(|(all, path)| all.remove(path));
            let Some(name) = relative.strip_suffix(".json").filter(|_| file.is_file()) else {
                plan.sources.passed_over.extend((file.is_file() && relative != MANIFEST).then(|| shown(&file)));
                continue;
            };
            let path = records.policy.paths.golden(name);
            let is_in_place = file.canonicalize().ok() == plan.project.root.join(&path).canonicalize().ok();
            let is_settled = is_in_place && records.seals.current(name).is_some();
            let bytes = read(&file)?;
            let text = text_of(&file, &bytes)?;
            let is_listed = matches!(listed, Some(Some(_)));
            let golden = match listed {
                // Git may have changed the line ends since the digest was taken.
                Some(Some((expected, _))) if !is_settled && ![digest(&bytes), digest(&text)].contains(&expected) => {
                    Err(unplaced(format!("{name} does not match its digest in {MANIFEST}")).at(shown(&file), 1))
                }
                _ => convert(plan, name, &shown(&file), text),
            };
            let golden = golden.and_then(|golden| match obstacle(plan, &golden, &path, is_in_place) {
                Some(cause) => Err(unplaced(cause).at(shown(&file), 1)),
                None => Ok(golden),
            });
            let Ok(golden) = golden.map_err(|fault| plan.account.findings.push(fault)) else { continue };
            let needs_seal = is_sealed(name) && records.seals.current(name).is_none();
            if needs_seal && release_of(name).is_some() && !is_listed {
                let warning =
                    Finding::warning(Code::ImportGap, format!("no manifest lists {name}"), "it is sealed as it is");
                plan.account.findings.push(warning.in_file(shown(&file)));
            }
            let needs_writing = records.goldens.get(name).is_none_or(|old| old.text != golden.text);
            seals.extend(needs_seal.then(|| Seal::first(&golden)));
            plan.files.extend(needs_writing.then_some((path, Some(golden.text))));
            let placement = if needs_seal || needs_writing { Placement::Imported } else { Placement::Present };
            plan.account.enter("goldens", name.to_owned(), shown(&file), 1, placement);
        }
        let missing = manifest.into_iter().flatten().map(|(path, (_, line))| {
            unplaced(format!("the manifest lists {path}, which is missing")).at(shown(&folder.join(MANIFEST)), line)
        });
        plan.account.findings.extend(missing);
    }
    if !seals.is_empty() {
        plan.project.require_sound(|code| code == Code::SealUnapproved)?;
        let ledger = (records.policy.paths.ledger(SEALS_FILE), Some(records.seals.with(&seals)?));
        plan.project.preview(std::slice::from_ref(&ledger))?;
        plan.files.push(ledger);
    }
    Ok(())
}

fn unplaced(cause: String) -> Finding {
    Finding::error(Code::ImportUnplaced, cause, "fix it there and import again, which adds only what is missing")
}

/// Why the golden cannot go to `path`.
fn obstacle(plan: &Plan<'_>, golden: &Golden, path: &str, is_in_place: bool) -> Option<String> {
    let (records, name) = (&plan.project.records, &golden.name);
    let is_taken = match records.goldens.get(name) {
        Some(old) => old.text != golden.text,
        None => plan.project.files().has(path) && !is_in_place,
    };
    let is_closed = |release| {
        let mut sealed = records.seals.entries.iter().filter(|seal| release_of(&seal.golden) == Some(release));
        let committed = |seal: &Seal| plan.project.head().has(&records.policy.paths.golden(&seal.golden));
        !records.goldens.contains_key(name) && sealed.any(committed)
    };
    match release_of(name) {
        _ if !stays_inside(path) => Some(format!("`{name}` is not a name for a golden")),
        _ if is_taken || plan.files.iter().any(|(own, _)| own == path) => {
            Some(format!("another golden is called {name}"))
        }
        Some(release) if is_closed(release) => Some(format!("release {release} is frozen here already")),
        _ => None,
    }
}

/// The file as it is or, if it has keys that we do not know, without them.
fn convert(plan: &mut Plan<'_>, name: &str, shown: &str, text: String) -> Result<Golden, Finding> {
    let as_it_is = Golden::parse(name, shown, text.clone());
    let (Err(_), Ok(mut object)) = (&as_it_is, serde_json::from_str::<Map<String, Value>>(&text)) else {
        return as_it_is;
    };
    let others: Vec<_> = object
        .iter()
        .filter(|(key, _)| !KEYS.contains(&&***key))
        .map(|(key, value)| format!("{key} = {value}"))
        .collect();
    if others.is_empty() {
        return as_it_is;
    }
    object.retain(|key, _| KEYS.contains(&&**key));
    let golden = Golden::parse(name, shown, pretty_json(&object)).map_err(|fault| fault.at(shown, 1))?;
    let message = format!("{name} has no place for {}", list(&others));
    plan.account.findings.push(Finding::warning(Code::ImportGap, message, "it is imported without").in_file(shown));
    plan.account.kept.push((crate::text::file_name(shown).to_owned(), others.join("\n")));
    Ok(golden)
}

fn manifest(plan: &mut Plan<'_>, path: &Path) -> Result<Option<Manifest>> {
    if !path.exists() {
        return Ok(None);
    }
    let mut manifest = Manifest::new();
    for (line, number) in text_of(path, &read(path)?)?.lines().map(str::trim).zip(1..) {
        // `sha256sum` may have run in that folder, or in one above it.
        match pattern!(r"^([0-9a-fA-F]{64})\s+\*?(?:.*?frozen/|\./)?(.+)$").captures(&line.replace('\\', "/")) {
            Some(found) => _ = manifest.insert(found[2].to_owned(), (found[1].to_lowercase(), number)),
            None if line.is_empty() || line.starts_with('#') => {}
            None => {
                plan.account.findings.push(unplaced("this is not a line of `sha256sum`".into()).at(shown(path), number))
            }
        }
    }
    Ok(Some(manifest))
}
