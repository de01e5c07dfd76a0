//! Every record once, linked both ways, so that a chain can be followed from either end.

use super::{anchor, link};
use crate::commands::chain::Node;
use crate::project::Project;
use crate::records::scalars::Register;
use maud::{Markup, html};
use std::collections::BTreeMap;

pub fn section(project: &Project, chain: &BTreeMap<String, Node>) -> Markup {
    let records = &project.records;
    let mut used_by: BTreeMap<&String, Vec<&String>> = BTreeMap::new();
    for (id, node) in chain {
        node.rests_on.iter().for_each(|other| used_by.entry(other).or_default().push(id));
    }
    let rows = |register| records.table(register).rows.iter().map(|row| row.id.to_string()).collect();
    let kinds: [(&str, Vec<String>); 5] = [
        ("Work packages", records.all_work_packages().map(|wp| wp.id.to_string()).collect()),
        ("Escalations", records.all_escalations().map(|entry| entry.id.to_string()).collect()),
        ("Sources", rows(Register::Sources)),
        ("Assumptions", rows(Register::Assumptions)),
        ("Decisions", rows(Register::Decisions)),
    ];
    html! {
        @for (kind, ids) in kinds.iter().filter(|(_, ids)| !ids.is_empty()) {
            details.card {
                summary { b { (kind) } " " span.quiet { (ids.len()) } }
                table.records {
                    tr { th { "Id" } th { "Says" } th { "Rests on" } th { "Used by" } }
                    @for (id, node) in ids.iter().filter_map(|id| chain.get_key_value(id)) {
                        tr id=(anchor(id)) {
                            th { (id) } td { bdi { (node.summary) } }
                            td { @for other in &node.rests_on { (link(other)) " " } }
                            @let users = used_by.get(id).into_iter().flatten();
                            td { div.many { @for other in users { (link(other)) " " } } }
                        }
                    }
                }
            }
        }
    }
}
