//! `why`: the chain from a record to everything that it rests on.

use super::escalation::state;
use crate::output::Report;
use crate::project::Project;
use crate::records::golden::{live_name, release_of};
use crate::records::scalars::{EntryId, Register, RowId, WpId};
use crate::rules::references;
use crate::text::{list, one_line};
use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};

/// Deeper links are all shown at this depth, or a long chain of dependencies would run off the screen.
const MAX_INDENT: usize = 10;

#[derive(clap::Args)]
pub struct Why {
    /// A golden's name, or an id such as WP-007, E-003, R1, A32 or D4
    id: String,
}

#[derive(Serialize)]
struct Node {
    summary: String,
    rests_on: Vec<String>,
}

impl Why {
    pub fn run(self) -> Result<Report> {
        let project = Project::open()?;
        let graph = graph(&project);
        let ids = [
            self.id.parse::<RowId>().map(|id| id.to_string()),
            self.id.parse::<WpId>().map(|id| id.to_string()),
            self.id.parse::<EntryId>().map(|id| id.to_string()),
        ];
        let start = match ids.into_iter().flatten().find(|id| graph.contains_key(id)) {
            Some(id) => id,
            None => {
                let golden = super::golden::find(&project.records, &self.id);
                golden.map_err(|_| crate::output::refusal(references::unknown(format!("`{}`", self.id))))?.path.clone()
            }
        };
        let (mut lines, mut chain, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        let mut stack = vec![(&start, 0)];
        while let Some((id, depth)) = stack.pop() {
            let indent = "  ".repeat(depth.min(MAX_INDENT));
            match graph.get(id) {
                Some(node) if seen.insert(id) => {
                    lines.push(format!("{indent}{id}: {}", one_line(&node.summary)));
                    chain.push(json!({ "id": id, "summary": node.summary, "rests_on": node.rests_on }));
                    stack.extend(node.rests_on.iter().rev().map(|next| (next, depth + 1)));
                }
                Some(_) => lines.push(format!("{indent}{id}: see above")),
                None => lines.push(format!("{indent}{id}: does not exist")),
            }
        }
        let used_by: Vec<&String> =
            graph.iter().filter(|(_, node)| node.rests_on.contains(&start)).map(|(id, _)| id).collect();
        lines.extend((!used_by.is_empty()).then(|| format!("Used by {}.", list(&used_by))));
        Ok(Report::new(lines.join("\n"), json!({ "id": start, "chain": chain, "used_by": used_by })))
    }
}

/// Every record by its id, and every golden by its path.
fn graph(project: &Project) -> BTreeMap<String, Node> {
    fn names(ids: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
        ids.into_iter().map(|id| id.to_string()).collect()
    }
    let (records, standing) = (&project.records, project.standing());
    let mut graph = BTreeMap::new();
    for wp in records.all_work_packages() {
        let goldens = records.all_goldens().filter(|golden| {
            release_of(&golden.name).is_none() && wp.front.tests.iter().any(|test| golden.answers_to(test))
        });
        let entries = standing.entries_of(wp.id).map(|entry| entry.id);
        let rests_on = [
            names(&wp.front.cites),
            names(goldens.map(|golden| &golden.path)),
            names(entries),
            names(&wp.front.dependencies),
        ]
        .concat();
        graph.insert(
            wp.id.to_string(),
            Node { summary: format!("{} ({})", wp.front.title, standing.status(wp)), rests_on },
        );
    }
    for entry in records.all_escalations() {
        let answer =
            standing.resolution(entry).map(|resolution| format!(", option {} by {}", resolution.option, resolution.by));
        let summary = format!("{} ({}{})", entry.front.title, state(project, entry), answer.unwrap_or_default());
        graph.insert(
            entry.id.to_string(),
            Node { summary, rests_on: [names(&entry.front.request.revisions), names(entry.front.wp)].concat() },
        );
    }
    for golden in records.all_goldens() {
        // A live golden is held in place by its frozen copies, and moves with their reseals.
        let related = |name: &str| name == golden.name || live_name(name) == golden.name;
        let reseals =
            records.seals.entries.iter().filter(|seal| related(&seal.golden)).filter_map(|seal| seal.escalation);
        let updates: String =
            golden.spec.updates.iter().map(|update| format!("; {}: {}", update.date, update.reason)).collect();
        let summary = format!("{} from `{}`{updates}", list(golden.spec.metrics()), golden.spec.producer);
        graph.insert(
            golden.path.clone(),
            Node { summary, rests_on: [names(&golden.spec.cites), names(reseals.collect::<BTreeSet<_>>())].concat() },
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
            let summary = crate::text::list_with([row.summary().to_owned()].into_iter().chain(notes), "; ");
            graph
                .insert(row.id.to_string(), Node { summary, rests_on: [names(row.cites()), names(revision)].concat() });
        }
    }
    graph
}
