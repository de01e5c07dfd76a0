//! Writes imported work packages and escalations.

use super::account::Placement;
use super::{Plan, Sourced};
use crate::legacy::log::{Answer, Entry, SECTIONS};
use crate::legacy::prose::{Block, paragraph, render};
use crate::legacy::roadmap::Item;
use crate::records::document::compose;
use crate::records::escalation::{self, Escalation};
use crate::records::imported::Imported;
use crate::records::markdown::{DONE, SCOPE, literal};
use crate::records::scalars::{EntryId, WpId};
use crate::records::uid::Uid;
use crate::records::work_package::{self, Status, template};
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};

const WORK_PACKAGES: &str = "work packages";
const ENTRIES: &str = "escalations";

pub fn add(plan: &mut Plan<'_>, items: Vec<Sourced<Item>>, mut entries: Vec<Sourced<Entry>>) -> Result<()> {
    let records = &plan.project.records;
    let (mut known, mut named) = (BTreeSet::new(), BTreeMap::new());
    for sourced in &items {
        let item = &sourced.1.record;
        match records.work_package(item.id).filter(|old| !old.front.is_stub()) {
            _ if !known.insert(item.id) => plan.reject(sourced, format!("{} stands in the roadmap twice", item.id)),
            Some(old) if old.front.title == item.title => {
                if old.front.status != item.status {
                    let message = format!("{} is {} there, and stays {}", item.id, item.status, old.front.status);
                    plan.warn(sourced, message, "a record is imported once; go on with `wp`");
                }
                plan.settle(sourced, WORK_PACKAGES, item.id, Placement::Present);
            }
            Some(old) => plan.reject(sourced, format!("{} is taken here by `{}`", item.id, old.front.title)),
            None => {
                work_package(plan, sourced)?;
                item.dependencies.iter().for_each(|id| _ = named.entry(*id).or_insert_with(|| plan.origin(sourced)));
            }
        }
    }
    entries.sort_by_key(|(_, found)| found.record.date.to_string());
    let mut present: Vec<&Escalation> = records.all_escalations().filter(|old| old.front.imported.is_some()).collect();
    let mut next = plan.project.next_escalation()?;
    for mut sourced in entries {
        let entry = &sourced.1.record;
        let is_same = |old: &&Escalation| {
            (old.front.date, old.front.wp, &old.front.title) == (entry.date, entry.wp, &entry.title)
        };
        if let Some(old) = present.iter().position(is_same).map(|index| present.remove(index)) {
            if entry.answer == Answer::Given && plan.project.state().is_pending(old) {
                let message = format!("{} is resolved there, and stays pending", old.id);
                plan.warn(
                    &sourced,
                    message,
                    "a record is imported once; the principal answers with `escalation resolve`",
                );
            }
            plan.settle(&sourced, ENTRIES, old.id, Placement::Present);
            continue;
        }
        entry.wp.iter().for_each(|id| _ = named.entry(*id).or_insert_with(|| plan.origin(&sourced)));
        escalation(plan, &mut sourced, next)?;
        next.0 += 1;
    }
    named.retain(|id, _| !known.contains(id) && records.work_package(*id).is_none());
    named.into_iter().try_for_each(|(id, origin)| stub(plan, id, origin))
}

fn work_package(plan: &mut Plan<'_>, sourced: &Sourced<Item>) -> Result<()> {
    let (item, records) = (&sourced.1.record, &plan.project.records);
    let path =
        records.work_package(item.id).map_or_else(|| records.work_package_path(item.id), |stub| stub.path.clone());
    let remarks: String = item.remarks.iter().map(|remark| format!("{}\n\n", paragraph(remark))).collect();
    let (title, scope, done) = (literal(&item.title), paragraph(&item.scope), paragraph(&item.done));
    let body =
        plan.moved(sourced, &format!("# {title}\n\n{remarks}## {SCOPE}\n\n{scope}\n\n## {DONE}\n\n{done}\n"), &path);
    let front = work_package::Front {
        dependencies: item.dependencies.clone(),
        tags: item.tags.clone(),
        // What already names the stub has to go on naming this record.
        uid: records.work_package(item.id).map_or(Some(Uid::new()), |stub| stub.front.uid),
        imported: Some(plan.origin(sourced)),
        ..work_package::Front::new(item.title.clone(), item.status)
    };
    plan.files.push((path, Some(compose(&front, &body)?)));
    plan.settle(sourced, WORK_PACKAGES, item.id, Placement::Imported);
    Ok(())
}

/// Deferred, so that `wp next` does not offer it, and nothing takes it for finished.
fn stub(plan: &mut Plan<'_>, id: WpId, origin: Imported) -> Result<()> {
    let title = format!("Work package {}", &id.to_string()[3..]);
    let mut front = work_package::Front::new(title.clone(), Status::Deferred);
    front.imported = Some(Imported { stub: true, ..origin });
    front.reason = Some("an imported ledger names it, but no roadmap has it".into());
    plan.files
        .push((plan.project.records.work_package_path(id), Some(compose(&front, &template(&title, None, None))?)));
    plan.account.stubs.push(id);
    Ok(())
}

fn escalation(plan: &mut Plan<'_>, sourced: &mut Sourced<Entry>, id: EntryId) -> Result<()> {
    let path = plan.project.records.escalation_path(id);
    let Entry { answer, sections: [.., decision, resolution, follow_ups], .. } = &mut sourced.1.record;
    let (answer, answered) = (*answer, *answer == Answer::Given);
    if !answered {
        if !decision.iter().any(|block| matches!(block, Block::Numbered(..))) {
            decision
                .extend([Block::Numbered(1, "Agree, as the note says.".into()), Block::Numbered(2, "Refuse.".into())]);
        }
        // `resolve` writes the Resolution anew, so what it said has to stand where it is kept.
        let said = std::mem::replace(resolution, vec![Block::Paragraph("Pending.".into())]);
        let lead = (!said.is_empty()).then(|| Block::Paragraph("When it was imported, the Resolution read:".into()));
        follow_ups.splice(..0, lead.into_iter().chain(said));
    }
    let entry = &sourced.1.record;
    let sections = SECTIONS.iter().zip(&entry.sections).map(|(name, blocks)| match render(blocks) {
        text if text.is_empty() => format!("\n## {name}\n"),
        text => format!("\n## {name}\n\n{text}\n"),
    });
    let body = plan.moved(sourced, &format!("# {}\n{}", literal(&entry.title), sections.collect::<String>()), &path);
    let front = escalation::Front {
        date: entry.date,
        wp: entry.wp,
        status: if answered { escalation::Status::Resolved } else { escalation::Status::Pending },
        imported: Some(Imported { answered, ..plan.origin(sourced) }),
        ..escalation::Front::new(entry.title.clone(), entry.trigger)
    };
    plan.files.push((path, Some(compose(&front, &body)?)));
    plan.settle(sourced, ENTRIES, id, Placement::Imported);
    plan.account.pending.extend((!answered).then_some(id));
    if answer == Answer::Absent {
        plan.warn(sourced, format!("{id} has no resolution, and so is pending"), "have it resolved, or withdraw it");
    }
    Ok(())
}
