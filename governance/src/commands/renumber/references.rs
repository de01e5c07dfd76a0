//! Makes the records that have not landed name a moved record by its new number.

use super::Plan;
use super::rows::{has_row, table_in, with_lines};
use crate::records::golden::is_sealed;
use crate::records::policy::POLICY_FILE;
use crate::records::register::{CITING, with_ids};
use crate::records::scalars::{Register, RowId, WpId};
use crate::records::uid::Link;
use crate::records::work_package::{Front, WorkPackage};
use crate::repo::store::Snapshot;
use crate::text::pattern;
use anyhow::Result;
use serde_json::json;
use std::collections::BTreeMap;

pub fn follow(plan: &mut Plan<'_>) -> Result<()> {
    let records = plan.records.clone();
    for wp in records.all_work_packages().filter(|wp| !records.faults.contains_key(&wp.path)) {
        in_work_package(plan, wp)?;
    }
    for entry in records.all_escalations().filter(|entry| !records.faults.contains_key(&entry.path)) {
        let Some(old) = entry.front.wp else { continue };
        let new = match entry.front.wp_uid {
            Some(uid) => records.work_package_with(uid).map(|wp| wp.id),
            None => plan.renumbered(&old.to_string(), |landed| landed.has(&entry.path)).and_then(|id| id.parse().ok()),
        };
        if let Some(new) = new.filter(|new| *new != old) {
            let fields = json!({ "wp": new, "wp_formerly": entry.front.wp_formerly.unwrap_or(old) });
            plan.put(&entry.path, Some(entry.with_front(&fields, &[])?));
        }
    }
    if plan.moves.is_empty() {
        return Ok(());
    }
    Register::ALL.into_iter().for_each(|register| in_register(plan, register));
    // A sealed golden cannot be edited, and goes on citing the old number.
    for golden in records.all_goldens().filter(|golden| !is_sealed(&golden.name)) {
        in_field(plan, &golden.path, &golden.text, pattern!(r#""cites"\s*:\s*\[[^\]]*\]"#));
    }
    let policy = plan.project.files().text(POLICY_FILE).unwrap_or_default();
    in_field(plan, POLICY_FILE, &policy, pattern!(r"(?m)^\s*decision\s*=.*"));
    Ok(())
}

fn in_work_package(plan: &mut Plan<'_>, wp: &WorkPackage) -> Result<()> {
    let front = &wp.front;
    let has_landed = |landed: Snapshot<'_>, names: &dyn Fn(&Front) -> bool| {
        let version = landed.text(&wp.path).and_then(|text| WorkPackage::parse(wp.id, &wp.path, text).ok());
        version.is_some_and(|version| names(&version.front))
    };
    let dependency = |id: &WpId| match wp.link_to(*id) {
        Some(uid) => plan.records.work_package_with(uid).map(|wp| wp.id),
        None => plan
            .renumbered(&id.to_string(), |landed| has_landed(landed, &|front| front.dependencies.contains(id)))?
            .parse()
            .ok(),
    };
    let cite = |id: &RowId| {
        plan.renumbered(&id.to_string(), |landed| has_landed(landed, &|front| front.cites.contains(id)))?.parse().ok()
    };
    let dependencies: Vec<WpId> = front.dependencies.iter().map(|id| dependency(id).unwrap_or(*id)).collect();
    let links: Vec<Link> =
        front.links.iter().map(|link| Link { id: dependency(&link.id).unwrap_or(link.id), ..*link }).collect();
    let cites: Vec<RowId> = front.cites.iter().map(|id| cite(id).unwrap_or(*id)).collect();
    if dependencies != front.dependencies || cites != front.cites {
        let fields =
            json!({ "dependencies": dependencies, "links": (!links.is_empty()).then_some(links), "cites": cites });
        plan.put(&wp.path, Some(wp.with_front(&fields, &["deps"])?));
    }
    Ok(())
}

fn in_register(plan: &mut Plan<'_>, register: Register) {
    let table = plan.records.registers[register as usize].clone();
    let mut lines = BTreeMap::new();
    for row in &table.rows {
        let mut line = row.source.clone();
        for old in CITING.map(|column| row.cell(column)) {
            let new = with_ids(old, |id| plan.renumbered(id, |landed| has_row(&table_in(plan, landed, register), row)));
            // The same words may stand in an earlier cell too.
            if let Some(at) = line.rfind(old).filter(|_| new != old) {
                line.replace_range(at..at + old.len(), &new);
            }
        }
        lines.extend((line != row.source).then_some((row.line, Some(line))));
    }
    if !lines.is_empty() {
        plan.put(&plan.records.table_path(register), Some(with_lines(&table.text, lines)));
    }
}

/// Replaces the ids in each part of a file that matches `field`.
fn in_field(plan: &mut Plan<'_>, path: &str, text: &str, field: &regex::Regex) {
    let has_landed = |landed: Snapshot<'_>, id: &str| {
        landed.text(path).is_some_and(|old| field.find_iter(&old).any(|part| crate::text::mentions(part.as_str(), id)))
    };
    let new = field.replace_all(text, |part: &regex::Captures<'_>| {
        with_ids(&part[0], |id| plan.renumbered(id, |landed| has_landed(landed, id)))
    });
    if new != text {
        plan.put(path, Some(new.into_owned()));
    }
}
