//! What waits for the principal, longest first.

use super::link;
use crate::project::Project;
use crate::records::escalation::{AS_BAND, Escalation, GRANT};
use crate::records::markdown::{SYMPTOM, plain};
use crate::records::scalars::WpId;
use crate::records::work_package::{PRINCIPAL_TAG, Status};
use crate::rules::{lifecycle, resolutions};
use crate::text::count;
use maud::{Markup, html};
use std::collections::{BTreeMap, BTreeSet};

pub fn section(project: &Project) -> Markup {
    let (records, state) = (&project.records, project.state());
    let mut pending: Vec<_> = records.all_escalations().filter(|entry| state.is_pending(entry)).collect();
    pending.sort_by_key(|entry| -entry.front.date.days_ago());
    let theirs = records.all_work_packages().filter(|wp| wp.front.has_tag(PRINCIPAL_TAG));
    let ready: Vec<_> = theirs
        .filter(|wp| state.status(wp) == Status::Planned && !state.is_authorized(wp.id))
        .filter(|wp| lifecycle::unfinished(state, wp, |dependency| state.status(dependency)).is_empty())
        .collect();
    let mut dependants: BTreeMap<WpId, Vec<WpId>> = BTreeMap::new();
    for wp in
        records.all_work_packages().filter(|wp| !wp.front.status.is_finished() && wp.front.status != Status::Dropped)
    {
        wp.front.dependencies.iter().for_each(|id| dependants.entry(*id).or_default().push(wp.id));
    }
    html! {
        @if pending.is_empty() && ready.is_empty() { p { "Nothing." } }
        @for (index, entry) in pending.iter().enumerate() {
            details.card.entry open[index == 0] {
                summary {
                    span.age { (count(entry.front.date.days_ago().max(0) as usize, "day")) }
                    (link(entry.id)) " " bdi { (entry.front.title) }
                    @if let Some(wp) = entry.front.wp {
                        span.quiet {
                            " · blocks " (link(wp))
                            @if let behind @ 1.. = held_up(wp, &dependants) { " and " (behind) " behind it" }
                        }
                    }
                }
                (question(project, entry))
            }
        }
        @for wp in ready {
            p.card {
                span.age { "ready" } (link(wp.id)) " " bdi { (wp.front.title) }
                span.quiet { " · only the principal may open it" }
            }
        }
    }
}

fn question(project: &Project, entry: &Escalation) -> Markup {
    let symptom = entry.outline().section(SYMPTOM).map_or("", |section| &section.text);
    let command = resolutions::resolve_arguments(entry.id, &project.verdict.history);
    html! {
        p.quiet { "Opened on " (entry.front.date) ", trigger " (entry.front.trigger) ", in " code { (entry.path) } }
        @for line in symptom.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("<!--")) {
            p.line { (plain(line.trim_start().trim_start_matches("- "))) }
        }
        ol { @for (number, text) in entry.options() { li value=(number) { (plain(&text)) } } }
        // A worker wrote the prose, so what would be signed is described from the fields.
        @for option in [GRANT, AS_BAND] {
            @for effect in entry.front.request.effects(option) {
                p.line.quiet { "Option " (option) " would " (effect) }
            }
        }
        pre { "plumb " (command) }
    }
}

/// How many unfinished work packages depend on one, directly or not.
fn held_up(wp: WpId, dependants: &BTreeMap<WpId, Vec<WpId>>) -> usize {
    let (mut seen, mut stack) = (BTreeSet::from([wp]), vec![wp]);
    while let Some(id) = stack.pop() {
        stack.extend(dependants.get(&id).into_iter().flatten().filter(|next| seen.insert(**next)));
    }
    seen.len() - 1
}
