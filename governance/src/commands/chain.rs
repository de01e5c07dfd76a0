//! What each record rests on.

use super::escalation::status_text;
use crate::project::Project;
use crate::records::golden::{live_name, release_of};
use crate::records::scalars::{Register, RowId};
use crate::text::list;
use std::collections::{BTreeMap, BTreeSet};

pub struct Node {
    pub summary: String,
    pub rests_on: Vec<String>,
}

/// Every record by its id, and every golden by its path.
pub fn graph(project: &Project) -> BTreeMap<String, Node> {
    fn names(ids: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
        ids.into_iter().map(|id| id.to_string()).collect()
    }
    let (records, state) = (&project.records, project.state());
    let mut graph = BTreeMap::new();
    for wp in records.all_work_packages() {
        let goldens = records.all_goldens().filter(|golden| {
            release_of(&golden.name).is_none() && wp.front.tests.iter().any(|test| golden.answers_to(test))
        });
        let entries = state.entries_of(wp.id).map(|entry| entry.id);
        let rests_on = [
            names(&wp.front.cites),
            names(goldens.map(|golden| &golden.path)),
            names(entries),
            names(&wp.front.dependencies),
        ]
        .concat();
        graph.insert(
            wp.id.to_string(),
            Node { summary: format!("{} ({})", wp.front.title, state.status(wp)), rests_on },
        );
    }
    for entry in records.all_escalations() {
        let answer =
            state.resolution(entry).map(|resolution| format!(", option {} by {}", resolution.option, resolution.by));
        let summary = format!("{} ({}{})", entry.front.title, status_text(project, entry), answer.unwrap_or_default());
        graph.insert(
            entry.id.to_string(),
            Node { summary, rests_on: [names(&entry.front.request.revisions), names(entry.front.wp)].concat() },
        );
    }
    let imported = records.all_escalations().filter(|entry| entry.front.imported.is_some());
    let mentions: Vec<_> = imported.map(|entry| (entry.id, entry.named_goldens(records))).collect();
    for golden in records.all_goldens() {
        // A live golden changes when its frozen copies are resealed.
        let related = |name: &str| name == golden.name || live_name(name) == golden.name;
        let reseals =
            records.seals.entries.iter().filter(|seal| related(&seal.golden)).filter_map(|seal| seal.escalation);
        let mentioning = mentions.iter().filter(|(_, names)| names.iter().any(|name| related(name))).map(|(id, _)| *id);
        let updates: String =
            golden.spec.updates.iter().map(|update| format!("; {}: {}", update.date, update.reason)).collect();
        let summary = format!("{} from `{}`{updates}", list(golden.spec.metrics()), golden.spec.producer);
        graph.insert(
            golden.path.clone(),
            Node {
                summary,
                rests_on: [names(&golden.spec.cites), names(reseals.chain(mentioning).collect::<BTreeSet<_>>())]
                    .concat(),
            },
        );
    }
    for register in Register::ALL {
        for row in &records.table(register).rows {
            let next = RowId { revision: row.id.revision + 1, ..row.id };
            let revision = records.row(next).map(|_| next);
            let notes = ["access", "licence", "reason", "validation"].map(|column| row.cell(column).to_owned());
            let notes = notes
                .into_iter()
                .filter(|note| !note.is_empty())
                .chain(revision.map(|next| format!("revised as {next}")));
            let statement = match row.cell("gap") {
                "" => row.summary().to_owned(),
                gap => format!("{gap}: {}", row.summary()),
            };
            let summary = crate::text::list_with([statement].into_iter().chain(notes), "; ");
            graph
                .insert(row.id.to_string(), Node { summary, rests_on: [names(row.cites()), names(revision)].concat() });
        }
    }
    graph
}
